from contextlib import suppress

import pytest

from splitsecond.capacity import Capacity, QueueFullError
from splitsecond.protocol.request import Request, new_id


def request(**who):
    return Request(new_id(), None, (), **who)


def taken(capacity, requests):
    count = 0
    with suppress(QueueFullError):
        for each in requests:
            capacity.admit([each])
            count += 1
    return count


def test_programs_and_their_users_leave_room_for_pages():
    capacity, names = Capacity(64, []), [str(number) for number in range(100)]
    assert taken(capacity, (request(client="gateway") for _ in names)) == 64
    assert taken(capacity, (request(client="gateway", user=name) for name in names[:6])) == 6
    assert taken(capacity, (request(client=name, is_from_page=False) for name in names)) == 10
    assert taken(capacity, (request(client=f"page {n}", is_from_page=True) for n in names)) == 16


def test_room_is_kept_from_admission_until_the_engine_has_done():
    under_way = []
    capacity, first = Capacity(1, under_way), request()
    capacity.admit([first])
    assert taken(capacity, [request()]) == 0
    capacity.begin(first)
    under_way.append(first)
    assert taken(capacity, [request()]) == 0
    under_way.clear()
    with pytest.raises(QueueFullError):
        capacity.admit([request() for _ in range(9)])
    assert taken(capacity, [request()]) == 1
