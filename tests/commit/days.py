"""A table of several partitions in memory, and a compaction of it that is disturbed at one step."""

import contextlib
import itertools
import json

from airflow_provider_layout import LayoutError
from airflow_provider_layout.model.registration import Registration
from airflow_provider_layout.planning.files import is_fence, is_visible
from tests.commit.lake import Lake


class Days(Lake):
    """Each partition starts with one id in each of its files. `also` names more of the store's calls as steps."""

    def __init__(self, kind, files, also=()):
        super().__init__(kind)
        self._announce(self.store, also)
        self.catalog.add(self.table, {})
        ids = itertools.count()
        self.expected = {f"{self.root}/day={day}": [next(ids) for _ in range(count)] for day, count in enumerate(files)}
        for day, (directory, own) in enumerate(self.expected.items()):
            for id in own:
                self.write(f"{directory}/part-{id}.parquet", id)
            self.catalog.register(self.table, [Registration(spec={"day": str(day)}, location=directory)])
        self.start = self.save()

    def fenced(self):
        return [directory for directory in self.expected if any(map(is_fence, self.files(directory)))]

    def wrong(self):
        """The partitions that are not fenced and do not hold each of their ids once."""

        def ids(directory):
            found = (at for path, at in self.files(directory).items() if is_visible(path))
            return sorted(id for at in found for id in json.loads(self.store.read(at)))

        return [at for at, own in self.expected.items() if at not in self.fenced() and ids(at) != own]

    def steps(self):
        found = []
        with self.stepping(found.append):
            self.run("compact")
        first = next(number for number, step in enumerate(found) if ".intent." in step)
        return {number: step for number, step in enumerate(found) if number >= first and "/lease/" not in step}

    def disturbed(self, step, action):
        self.load(self.start)
        numbers = itertools.count()
        with self.stepping(lambda _: next(numbers) == step and action()), contextlib.suppress(LayoutError):
            self.run("compact")
