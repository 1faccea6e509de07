import numpy as np
import pytest

from hyperdp.display.core.style import Scale
from hyperdp.errors import InputError


def luminance(colour):
    """Relative luminance, as the Web Content Accessibility Guidelines define it."""
    colour = {"white": "#ffffff", "black": "#000000"}.get(colour, colour)
    channels = np.array(list(bytes.fromhex(colour[1:]))) / 255
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


def test_likelier_is_always_darker():
    fills = [luminance(Scale().fill(p)["fillcolor"]) for p in np.linspace(0, 1, 51)]
    assert (np.diff(fills) < 0).all()


def test_text_can_be_read_on_every_fill():
    for p in np.linspace(0, 1, 201):
        dark, light = sorted(map(luminance, Scale().fill(p).values()))
        assert (light + 0.05) / (dark + 0.05) >= 4.5, p


def test_the_log_scale_tells_small_posteriors_apart():
    assert [Scale("log").level(p) for p in (0, 1e-9, 1e-3, 1)] == pytest.approx([0, 0, 0.5, 1])
    assert [Scale("log").text(p) for p in (0, 3e-5, 0.25)] == ["0", "3e-5", "0.25"]


def test_an_unknown_scale_is_refused():
    with pytest.raises(InputError, match="'linear' or 'log'"):
        Scale("sqrt")
