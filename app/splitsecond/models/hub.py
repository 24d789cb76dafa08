"""One revision of a Hugging Face repository: its list of files, and downloads with progress."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub
from huggingface_hub import errors
from tqdm import tqdm

from splitsecond.child.inside import Reporter
from splitsecond.errors import PlainError
from splitsecond.protocol.status import Loading

LOOKUP_TIMEOUT_S = 8


class HubRepository:
    def __init__(self, repository_id: str, report: Reporter) -> None:
        self.id = repository_id
        self._report = report
        # Its retries and hints would otherwise be printed around our own message.
        logging.disable(logging.ERROR)
        with self._explaining():
            info = huggingface_hub.model_info(self.id, timeout=LOOKUP_TIMEOUT_S)
        self._revision = info.sha
        self.files = [file.rfilename for file in info.siblings or []]

    def download(self, names: list[str]) -> Path:
        """Fetch the files, and give the folder that their names are relative to."""
        for name in names:
            with self._explaining():
                path = huggingface_hub.hf_hub_download(
                    self.id,
                    name,
                    revision=self._revision,
                    tqdm_class=_progress_bar(f"Downloading {name}", self._report),
                )
        return Path(path).parents[name.count("/")]

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except errors.GatedRepoError as error:
            raise PlainError(
                f"{self.id} is gated. Accept its terms on huggingface.co, and set HF_TOKEN."
            ) from error
        except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
            raise PlainError(
                f"{self.id} is neither a path here nor a repository on Hugging Face.\n"
                "Check its spelling. For a private repository, set HF_TOKEN."
            ) from error
        except errors.HfHubHTTPError as error:
            answer = f"{error.response.status_code} {error.response.reason_phrase}"
            raise PlainError(
                f"Hugging Face answered {answer} for {self.id}.\n"
                "Check its spelling and your access to it, or try again later."
            ) from error
        except (httpx2.TransportError, ConnectionError, errors.LocalEntryNotFoundError) as error:
            raise PlainError(
                f"Cannot reach Hugging Face to download {self.id}.\n"
                "Check the network and try again, or give --model a GGUF file that you have."
            ) from error


def _progress_bar(activity: str, report: Reporter) -> type[Any]:
    """The hub tells of progress only through a tqdm class. This one reports, and draws nothing."""

    class ReportingBar(tqdm):  # type: ignore[type-arg]
        def __init__(self, total: int | None, initial: int = 0, **_looks: object) -> None:
            super().__init__(total=total, initial=initial, file=io.StringIO())

        def display(self, msg: str | None = None, pos: int | None = None) -> None:
            report(Loading(activity, self.n / self.total if self.total else None))

        def update_transfer(self, *_: object, **__: object) -> None:
            """Ignore bytes on the wire. Without these two, Xet downloads open a second bar."""

        set_transfer_postfix_str = update_transfer

    return ReportingBar
