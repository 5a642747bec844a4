"""Fetches the small files of a batch a group at a time, and reads the like ones of a group together."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from itertools import groupby

from loader.loading.staging.deliveries import DeliveryReader, ReadDelivery
from loader.loading.staging.files import Fetched, Part, is_small, origin_of
from loader.loading.staging.sinks import ORIGIN_TYPES, StagedLayout
from loader.loading.staging.table_to_fit import TableToFit
from loader.planning.schema.inputs import ReadRequest
from loader.reading import limits
from loader.reading.together import JoinedRows, for_each_row, may_join, read_together
from loader.state.protocol.batches import Member

_FIRST_GROUP = 8
"""The size of the first group. Groups then double, as what is read beyond the batch's end is wasted."""
_LARGEST_GROUP = 128


def read_in_order(
    reader: DeliveryReader, members: Sequence[Member], table: TableToFit, keep_lease: Callable[[], None]
) -> Generator[ReadDelivery]:
    """Yields what `reader.read` gives for each member, in order, but spends less time on small files.

    Small files are downloaded several at once, and those that are read by the same request are parsed
    together. The caller may stop early. `keep_lease` is called between downloads.
    """
    files, fetched = reader.files, dict[int, Fetched]()

    def read(member: Member) -> ReadDelivery:
        return reader.read(member, table, fetched.get(member.number))

    def waits_for_store(member: Member) -> bool:
        """True for a small file that is still to be read alone, and so is worth a thread."""
        known = fetched.get(member.number)
        return _is_one_small_file(member) and not (known and known.part)

    for group in _groups(members):
        requests = [(it, _request(reader, it, table)) for it in group] if len(group) > 1 else []
        wanted = [(member, request) for member, request in requests if request]
        fetched.clear()
        with closing(files.readers.map(lambda it: files.fetch(it[0].entry.file), wanted)) as results:
            for (member, _), result in zip(wanted, results, strict=True):
                fetched[member.number] = result
                if result.error:
                    break
                keep_lease()
        for request, alike in groupby(wanted, lambda it: it[1]):
            _read_alike({it.number: it for it, _ in alike}, request, fetched, files.is_change_feed)
        yield from files.side_by_side(read, group, waits_for_store)


def _is_one_small_file(member: Member) -> bool:
    return member.entry.parts is None and is_small(member.entry.file)


def _groups(members: Sequence[Member]) -> Iterator[list[Member]]:
    group: list[Member] = []
    most, size = _FIRST_GROUP, 0
    for member in members:
        group.append(member)
        size += member.entry.file.size
        if len(group) >= most or size >= 2 * limits.BLOCK_BYTES:
            yield group
            group, most, size = [], min(2 * most, _LARGEST_GROUP), 0
    yield group


def _request(reader: DeliveryReader, member: Member, table: TableToFit) -> ReadRequest | None:
    request = reader.request_for(member, table) if _is_one_small_file(member) else None
    return request if request and may_join(request) else None


def _read_alike(
    members: dict[int, Member], request: ReadRequest, fetched: dict[int, Fetched], is_feed: bool
) -> None:
    whole = (number for number in members if number in fetched and not fetched[number].error)
    contents = {number: (members[number].entry.file, fetched[number].data) for number in whole}
    # One file that trips a reader must not stop its table. Read alone, it is rejected with the cause.
    with suppress(Exception):
        for joined in read_together(contents, request) if len(contents) > 1 else ():
            for number, part in _parts(joined, members, is_feed):
                fetched[number] = fetched[number]._replace(request=request, part=part)


def _parts(joined: JoinedRows, members: dict[int, Member], is_feed: bool) -> Iterator[tuple[int, Part]]:
    layout = StagedLayout(joined.fields, is_feed)
    origins = zip(*(origin_of(members[number], 0) for number in joined.reports), strict=True)
    columns = [for_each_row(*it, joined.starts) for it in zip(origins, ORIGIN_TYPES, strict=True)]
    batch = layout.batch(joined.batch, columns)
    for (number, report), start in zip(joined.reports.items(), joined.starts, strict=False):
        if report:
            yield number, Part(report, layout.fields, None, None, (), [batch.slice(start, report.rows)])
