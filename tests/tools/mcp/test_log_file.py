from splitsecond.tools.mcp import log_file


def test_the_log_starts_afresh_at_its_cap_and_holds_no_escape_code(tmp_path, monkeypatch):
    monkeypatch.setattr(log_file, "MAX_LOG_BYTES", 20_000)
    monkeypatch.setattr(log_file, "LAST_LINES_S", 60)
    log = log_file.ServerLog(tmp_path / "mcp.log")
    with log.opened():
        log.stream.write(f"{'a' * 100_000}\n\x1b[2JThe end.\n")
    logged = (tmp_path / "mcp.log").read_text()
    assert len(logged) <= 20_000
    assert logged.endswith("a\n\\x1b[2JThe end.\n")
