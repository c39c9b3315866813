import pytest

from gabormark.data import storage
from gabormark.data.results.content import UNKNOWN, Scored, is_as_scored


@pytest.mark.parametrize("content", [5, UNKNOWN])
def test_a_folder_in_the_place_of_a_scored_file_counts_as_missing(content, tmp_path):
    with pytest.raises(storage.NotFound):
        is_as_scored(str(tmp_path), Scored(1, content))
