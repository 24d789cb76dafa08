from contextlib import suppress

import pytest

from splitsecond.limits import Capacity, QueueFullError
from splitsecond.protocol.request import Request, new_id


def request(**who):
    return Request(new_id(), None, (), **who)


def taken(capacity, requests):
    count = 0
    with suppress(QueueFullError):
        for each in requests:
            capacity.require_room([each])
            capacity.open_requests.append(each)
            count += 1
    return count


def test_one_programs_users_leave_room_for_other_programs_and_those_for_pages():
    capacity, names = Capacity(64, []), [str(number) for number in range(100)]
    assert taken(capacity, (request(client="gateway") for _ in names)) == 64
    assert taken(capacity, (request(client="gateway", user=name) for name in names)) == 8
    assert taken(capacity, (request(client=name, is_from_page=False) for name in names)) == 8
    assert taken(capacity, (request(client=f"page {n}", is_from_page=True) for n in names)) == 16


def test_several_requests_are_admitted_all_or_none():
    capacity = Capacity(3, [request()])
    with pytest.raises(QueueFullError):
        capacity.require_room([request() for _ in range(3)])
    assert taken(capacity, (request() for _ in range(3))) == 2
