"""The charts and tables say what the rows say."""

import re
from xml.etree import ElementTree

import draw
import pytest
from cases import parse_cases


def speed_row(batch, us, **changes):
    return {"network": "resnet50", "precision": "fp16", "batch": batch, "kernels": "", "us": us, "peer_us": 600,
            "speedup": 600 / us, "right": True, "gpu": "A&B"} | changes


def layer_row(layer, family, us, **changes):
    return {"layer": layer, "precision": "fp16", "batch": 1, "family": family, "us": us, "workspace_bytes": 2e6,
            "error": 1e-3, "right": True, "filter": "3x3", "flops": 100, "gpu": "A&B"} | changes


LAYERS = [layer_row("a", "cudnn", 8), layer_row("a", "mma", 4), layer_row("a", "wgmma", 2),
          layer_row("b", "cudnn", 8), layer_row("b", "mma", 16), layer_row("only ours", "mma", 1)]


def boxes(chart, colour):
    """The x, y, width and height of each."""
    paths = [element.get("d") for element in ElementTree.fromstring(chart) if element.get("fill") == colour]
    return [[float(number) for number in re.findall(r"-?[\d.]+", path)[:4]] for path in paths]


def test_cases_are_every_combination():
    assert list(map(str, parse_cases("a,b:fp16:1,8"))) == ["a:fp16:1", "a:fp16:8", "b:fp16:1", "b:fp16:8"]
    assert list(map(str, parse_cases("a:fp32:2:direct,mma"))) == ["a:fp32:2:direct,mma"]


@pytest.mark.parametrize("text", ["a", "a:fp16", "a:int8:1", "a:fp16:0", "a:fp16:x", "a:fp16:1:b:c"])
def test_a_bad_case_is_refused(text):
    with pytest.raises(ValueError):
        parse_cases(text)


def test_speed_bars_are_to_scale_with_the_peers_line():
    chart = draw.speed_chart([speed_row(1, 200), speed_row(8, 1200), speed_row(8, 100, kernels="mma")])
    (fast,), (slow,), (peer,) = (boxes(chart, colour) for colour in (*draw.COLOURS[:2], "#000"))
    unit = peer[0] - fast[0]
    assert (fast[2] / unit, slow[2] / unit) == pytest.approx((3, 0.5), rel=0.01)


def test_speed_table():
    table = draw.speed_table([speed_row(1, 200), speed_row(8, 400, kernels="mma")])
    assert table.splitlines()[2:] == ["| ResNet-50 | fp16 | **3.00** (200 / 600) |  |",
                                      "| ResNet-50 | fp16, `mma` |  | **1.50** (400 / 600) |"]


def test_layer_bars_rise_for_a_win_and_fall_for_a_loss():
    chart = draw.layer_chart(LAYERS)
    (_, win), (_, loss), (level,) = (boxes(chart, colour) for colour in (*draw.COLOURS[:2], "#000"))
    assert win[1] + win[3] == level[1] == loss[1] and win[3] == 2 * loss[3]


def test_layer_table():
    assert draw.layer_table(LAYERS).splitlines()[2:] == ["| fp16 | cuDNN | 2 | 1 | 1.00 | 2.0 | 1e-03 |",
                                                         "| fp16 | `mma` | 2 | 0 | 1.00 | 2.0 | 1e-03 |",
                                                         "| fp16 | `wgmma` | 1 | 1 | 4.00 | 2.0 | 1e-03 |"]


def test_layer_winners():
    pointwise = [layer_row("c", family, us, filter="1x1", batch=8) for family, us in (("cudnn", 3), ("mma", 2))]
    assert draw.layer_winners(LAYERS + pointwise).splitlines()[2:] == ["| fp16 | 1 |  | **1.41** `wgmma` 1, cuDNN 1 |",
                                                                       "| fp16 | 8 | **1.50** `mma` 1 |  |"]


@pytest.mark.parametrize("flaw", [{"right": False}, {"gpu": "another"}])
def test_wrong_or_mixed_rows_are_not_drawn(flaw):
    with pytest.raises(ValueError):
        draw.speed_chart([speed_row(1, 200), speed_row(8, 400, **flaw)])
    with pytest.raises(ValueError):
        draw.layer_chart([*LAYERS, layer_row("b", "direct", 1, **flaw)])
