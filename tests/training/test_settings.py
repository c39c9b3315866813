import pytest

from gabormark.data.training.settings_file import read_settings
from gabormark.errors import GabormarkError, UsageError
from gabormark.method.models.settings import Settings


@pytest.fixture
def read(tmp_path):
    def from_text(text, **options):
        (tmp_path / "settings.yaml").write_text(text)
        return read_settings(tmp_path / "settings.yaml", **options)

    return from_text


def test_options_take_the_place_of_the_files_keys(read):
    text = (
        "preset: paper\nrotation: 10\nscale: [0.5, 2]\nbank:\n  orientations: 8\n  finest_wavelength: 2e-1\n"
    )
    settings = read(text, rotation=45, scale=None)
    assert (settings.preset, settings.rotation, settings.scale) == ("paper", 45, (0.5, 2))
    assert (settings.bank.orientations, settings.bank.finest_wavelength) == (8, 0.2)
    assert read_settings(settings) == settings


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "bank:\nfolds:\n"])
def test_blanks_keep_the_defaults(read, text):
    assert read(text) == Settings()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bank: {orientation: 4}", "`bank.orientation` is not a setting. Did you mean `orientations`"),
        ("Folds: 4", "Did you mean `folds`"),
        ("bank: {orientations: 0}", "bank.orientations must be from 1 to 16, not 0"),
        ("bank: {orientations: yes}", "`bank.orientations`"),
        ("bank: {spacing: wide}", "`bank.spacing`: .* number.*'wide'"),
        ("bank: {spacing: .nan}", "bank.spacing"),
        ("bank: {overlap: 0.2, gamma: 2}", "either it or them"),
        ("density: em", "`density` is a section"),
        ("density: {fitter: fj}", "'figueiredo_jain', 'em' or 'greedy_em'"),
        ("classifier: {kind: svm}\nranking: posterior", "must be a mixture"),
        ("scale: [2, 1]", "least and then a greatest"),
        ("folds: 1", "from 2 to 20"),
        ("- folds", "must hold keys and values"),
        ("objects: {stages: 11}", "`objects` is a setting of the auto preset"),
    ],
)
def test_a_wrong_setting_is_named_with_its_file(read, text, message):
    with pytest.raises(GabormarkError, match=rf"settings\.yaml.*{message}"):
        read(text, preset="paper")


def test_both_presets_take_an_object_size(read):
    assert [read("object_size: 40", preset=preset).object_size for preset in ("auto", "paper")] == [40, 40]


def test_a_setting_that_the_preset_would_ignore_is_refused(read):
    with pytest.raises(GabormarkError, match="Add --preset paper"):
        read("ranking: posterior")


@pytest.mark.parametrize("option", [{"rotation": 200}, {"scale": (0, 1)}, {"preset": "best"}])
def test_a_wrong_option_is_wrong_usage(option):
    with pytest.raises(UsageError, match=f"^--{next(iter(option))}"):
        read_settings(**option)
