import math
from collections import Counter

import pytest
import torch

import counted
from seqcore.base.errors import ConfigError
from seqcore.decoding.config import SamplingConfig
from seqcore.decoding.sampling import Sampler
from seqcore.inference.language_model import Prediction

# Greedy search goes on with "a", but the likeliest whole sentence is "go b".
LINES = ["go a x", "go a y", "go a x", "go a z", "go b", "go b", "go b"]


@pytest.fixture(scope="module")
def model():
    return counted.language_model(LINES, order=2, smoothing="mle")


def test_perplexity_counts_an_end_for_each_line_and_may_leave_unknown_words_out():
    model = counted.language_model(["a a", "b"], order=1, smoothing="add_k")
    scores = model.score(["a new\tb\r", ""])
    a, new, b, end = (math.log(count / 9) for count in (3, 1, 2, 3))
    assert scores.log_probs == pytest.approx([a + new + b + end, end])
    assert (scores.tokens.tolist(), scores.oov.tolist()) == ([4, 1], [1, 0])
    assert scores.perplexity == pytest.approx(math.exp(-(a + new + b + 2 * end) / 5))
    assert scores.perplexity_without_oov == pytest.approx(math.exp(-(a + b + 2 * end) / 4))
    assert model.score([]).total["tokens"] == 0


def test_predictions_are_the_likeliest_tokens_and_none_that_is_ruled_out(model):
    assert model.predict(["go a", "go b"], top=2) == [
        [Prediction("x", 0.5), Prediction("y", 0.25)],
        [Prediction("<eos>", 1)],
    ]
    assert model.predict([""], top=99) == [[Prediction("go", 1)]]


def test_each_search_finds_what_it_should(model):
    assert model.generate() == model.generate(" go ", top_k=1) == "go a x"
    assert model.generate("go", beam=3) == "go b"
    assert model.generate("go b") == "go b"
    assert model.generate("unseen go", max_tokens=1) == "unseen go a"


def test_a_beam_ends_where_that_is_likeliest_even_if_going_on_is_likelier_there():
    lines = ["a"] + [f"a {word} {word}{end}" for word in "xyz" for end in range(4)]
    model = counted.language_model([*lines, "a"], order=2, smoothing="mle")
    assert (model.generate(), model.generate(beam=2)) == ("a x x0", "a")


def test_sampling_is_seeded_and_follows_the_model(model):
    drawn = [model.generate(seed=seed) for seed in range(350)]
    assert drawn[:20] == [model.generate(seed=seed) for seed in range(20)]
    expected = {line: 50 * count for line, count in Counter(LINES).items()}
    assert dict(Counter(drawn)) == pytest.approx(expected, abs=25)


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, [1, 4, 2, 3]),
        ({"temperature": 0.5}, [1, 16, 4, 9]),
        ({"top_k": 2}, [0, 4, 0, 3]),
        ({"top_p": 0.75}, [0, 4, 2, 3]),
        ({"temperature": 1e-300}, [0, 1, 0, 0]),
    ],
)
def test_a_sampler_draws_in_the_right_proportions(settings, weights):
    drawn = Sampler(SamplingConfig(**settings))(
        torch.tensor([0.1, 0.4, 0.2, 0.3]).log().expand(20_000, 4)
    )
    shares = torch.bincount(drawn, minlength=4) / len(drawn)
    assert shares.tolist() == pytest.approx([each / sum(weights) for each in weights], abs=0.012)


@pytest.mark.parametrize(
    "settings", [{"beam": 2, "seed": 1}, {"temperature": 0}, {"top_p": 2}, {"max_tokens": 0}]
)
def test_settings_that_make_no_search_are_refused(model, settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        model.generate(**settings)
