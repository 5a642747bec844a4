"""The product's ports on the simulated services. Each call goes through the invocation's connection."""

from contextlib import contextmanager, nullcontext
from io import BytesIO

from tests.simulation.cloud.storage import STATE_URI


class _Port:
    def __init__(self, cloud, connection):
        self._cloud, self._connection, self._call = cloud, connection, connection.call

    def _listing(self, page_of, name_of, *where, start=""):
        after, size = None, self._cloud.page_size
        while True:
            page = self._call(page_of, *where, after, size, start)
            yield from page
            if len(page) < size:
                return
            after = name_of(page[-1])


class Store(_Port):
    def get(self, key):
        return self._call(self._cloud.state.get, key)

    def put(self, key, data, *, replacing):
        return self._call(self._cloud.state.put, key, data, replacing)

    def creating(self, objects):
        return nullcontext()

    def delete(self, key):
        self._call(self._cloud.state.delete, key)

    def read(self, key, start, size):
        stored = self.get(key)
        return stored.data[start : start + size] if stored else b""

    def keys(self, prefix, start=""):
        return self._listing(self._cloud.state.page, str, prefix, start=start)

    def versions(self, prefix):
        return dict(self._listing(self._cloud.state.versions, lambda pair: pair[0], prefix))

    def folders(self, prefix):
        return self._call(self._cloud.state.folders, prefix)

    @contextmanager
    def writer(self, key):
        out = BytesIO()
        yield out
        self._call(self._cloud.state.upload, key, out.getvalue())

    def uri(self, key):
        return STATE_URI + key


class Sources(_Port):
    def stat(self, bucket, name):
        return self._call(self._cloud.landing.stat, bucket, name)

    def resolve(self, bucket, name, generation):
        return self._call(self._cloud.landing.resolve, bucket, name, generation)

    def files(self, bucket, prefix, start=""):
        return self._listing(self._cloud.landing.page, lambda file: file.name, bucket, prefix, start=start)

    def open(self, file):
        data = self._call(self._cloud.landing.download, file)
        if data in self._cloud.deadly:
            self._connection.crash()
        if seconds := self._cloud.reading_seconds.get(file.name):
            self._connection.sleep(seconds)
        return BytesIO(data)


class Warehouse(_Port):
    def table(self, ref):
        return self._call(self._cloud.bigquery.table, ref)

    def create_table(self, spec):
        self._call(self._cloud.bigquery.create_table, spec)

    def create_view(self, ref, sql):
        self._call(self._cloud.bigquery.create_view, ref, sql)

    def set_fields(self, table, fields):
        self._call(self._cloud.bigquery.set_fields, table, fields)

    def extras(self, ref):
        return self._call(self._cloud.bigquery.extras, ref)

    def hides_data(self, ref, columns):
        return False

    def copy_row_policies(self, table, copy):
        pass

    def purge_deleted(self):
        pass

    def set_clustering(self, ref, columns):
        self._call(self._cloud.bigquery.set_clustering, ref, columns)

    def set_owner(self, ref, owner):
        self._call(self._cloud.bigquery.set_owner, ref, owner)

    def drop_table(self, ref):
        self._call(self._cloud.bigquery.drop_table, ref)

    def start_load(self, job_id, uris, staging):
        self._call(self._cloud.bigquery.start_load, job_id, uris, staging)

    def start_append(self, job_id, uris, table):
        self._call(self._cloud.bigquery.start_append, job_id, uris, table)

    def start_query(self, job_id, sql, *, max_bytes_billed=None):
        self._call(self._cloud.bigquery.start_query, job_id, sql, max_bytes_billed)

    def job(self, job_id):
        return self._call(self._cloud.bigquery.job, job_id)

    def rows(self, job_id):
        return self._call(self._cloud.bigquery.rows, job_id)

    def dry_run(self, sql):
        return self._call(self._cloud.bigquery.dry_run, sql)

    def query(self, sql):
        return self._call(self._cloud.bigquery.query, sql)


class Wakeups(_Port):
    def schedule(self, table, at):
        self._call(self._cloud.schedule, table, at)


class Notifier(_Port):
    def publish(self, topic, data, attributes):
        self._call(self._cloud.publish, topic, data, attributes)
