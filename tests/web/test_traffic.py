import gc

from splitsecond.web import traffic


def test_a_crowd_makes_full_collections_rarer_only_while_it_lasts(monkeypatch):
    usual, pages = gc.get_threshold(), [object() for _ in range(traffic.CROWD + 1)]
    watched = traffic.Traffic()
    monkeypatch.setattr(traffic, "RECENT_S", 3600)
    for page in pages:
        assert not watched.is_crowded
        watched.note_frame(page)
    in_crowd = watched.is_crowded, gc.get_threshold()[2] > usual[2]
    monkeypatch.setattr(traffic, "RECENT_S", 0)
    watched.note_frame(pages[0])
    assert in_crowd == (True, True)
    assert (watched.is_crowded, gc.get_threshold()) == (False, usual)
