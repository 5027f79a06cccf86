import pytest
import samples

from acclimate._data.options import ReadOptions
from acclimate._data.reading import read_examples


@pytest.fixture
def convert(tmp_path_factory):
    """Write files, and read the first or, with `folder`, all of them."""

    def run(files, *, folder=False, **options):
        root = tmp_path_factory.mktemp("files")
        first = samples.write(root, files)
        return [example.to_json() for example in read_examples(root if folder else first, ReadOptions(**options))]

    return run
