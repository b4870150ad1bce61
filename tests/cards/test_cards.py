"""--card with --plan, which needs no GPU."""

import outlines
import pytest
from command import CAT, infer, infer_json

# The KiB of shared memory that a block may have, and whether blocks form clusters.
LIMITS = {
    "t4": (64, False),
    "a100": (163, False),
    "a10": (99, False),
    "l4": (99, False),
    "rtx4090": (99, False),
    "orin": (163, False),
    "h100": (227, True),
    "b200": (227, True),
    "rtx5090": (99, True),
}
HOPPER_ONLY = ("sm90", "wgmma", "winograd", "merged_pixels")
NEED_CP_ASYNC = ("conv_mma", "conv_mma_half_step", "conv_grouped")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outlines")
    outlines.write_all(folder)
    return folder


def plan(model, card, precision="fp16", batch=1):
    *steps, total = infer_json(model, "--plan", "--card", card, "--precision", precision, "--batch", batch, device=None)
    return steps, total


def uses_clusters(step):
    splits_in_cluster = step["kernel"] == "conv_gemv" and not step["config"].endswith("split 1")
    return splits_in_cluster or "cluster" in step["config"]


@pytest.mark.parametrize("network", outlines.NETWORKS)
@pytest.mark.parametrize("card", LIMITS)
def test_every_card_gets_its_own_quick_kernels(models, card, network):
    shared_kib, has_clusters = LIMITS[card]
    for batch in (1, 32):
        steps, _ = plan(models / f"{network}.onnx", card, batch=batch)
        assert steps[0]["kernel"].startswith("conv_") and "+convert" in steps[0]["work"]
        assert "+max_pool" in steps[0]["work"] or network not in ("resnet50", "googlenet")
        assert 16 * 1024 < max(step["shared_bytes"] for step in steps) <= shared_kib * 1024
        for step in steps:
            assert "generic" not in step["kernel"] and step["blocks_per_sm"] >= 1, step
            assert has_clusters or not uses_clusters(step), step
            assert card == "h100" or not any(word in step["kernel"] for word in HOPPER_ONLY), step
            assert step["kernel"] not in NEED_CP_ASYNC if card == "t4" else "turing" not in step["kernel"], step


@pytest.mark.parametrize("network", outlines.QUANTISED_NETWORKS)
@pytest.mark.parametrize("card", ["t4", "a100", "l4", "rtx5090"])
def test_every_kind_of_card_multiplies_codes_on_tensor_cores(models, card, network):
    for batch, precision in [(1, "fp32"), (32, "fp16")]:
        steps, _ = plan(models / f"{network}.onnx", card, precision, batch)
        convolutions = [step for step in steps if step["kernel"].startswith("conv_")]
        assert convolutions[0]["kernel"] == "conv_stem_mma"
        for step in convolutions:
            assert "q8" in step["types"].split(">")[0] or "+convert" in step["work"], step
            assert "generic" not in step["kernel"] and step["shared_bytes"] <= LIMITS[card][0] * 1024, step


@pytest.mark.parametrize("network", ["resnet50", "resnet50_int8"])
@pytest.mark.parametrize("batch", [32, 64, 256])
def test_an_h100_chains_every_block_of_the_first_stage(models, network, batch):
    """These chains were measured to win. A refit that prices them out has gone wrong."""
    steps, _ = plan(models / f"{network}.onnx", "h100", batch=batch)
    spatial = [step for step in steps if f"3x3 {batch}x64x56x56" in step["work"]]
    assert [step["kernel"] for step in spatial] == 3 * ["conv_bottleneck_sm90"]
    assert all(step["work"].count(";") >= 2 for step in spatial)


def test_a_t4_is_quick_in_fp16_alone(models):
    model = models / "resnet50.onnx"
    plans = {precision: plan(model, "t4", precision, 32) for precision in ("fp16", "fp32", "tf32", "bf16")}
    us = {precision: total["predicted_us"] for precision, (_, total) in plans.items()}
    assert 3 * us["fp16"] < us["fp32"] == pytest.approx(us["tf32"]) and us["fp32"] < us["bf16"]
    for precision in ("fp32", "tf32", "bf16"):
        steps, total = plans[precision]
        assert not any("mma" in step["kernel"] for step in steps)
        assert sum(step["roofline_us"] for step in steps) >= 0.99 * total["flops"] / 8.14e6


def test_a_plan_names_the_card_and_counts_its_memory(models):
    _, total = plan(models / "resnet50.onnx", "l4", batch=2)
    assert total["device"] == "NVIDIA L4"
    assert total["io_bytes"] == pytest.approx(2 * 4 * (3 * 224 * 224 + 1000), abs=512)
    assert total["weight_bytes"] > 2 * 64 * 3 * 7 * 7 and total["arena_bytes"] >= 2 * 2 * 256 * 56 * 56


def test_wrong_usage(models):
    model = models / "resnet50.onnx"
    assert "t4, a100, a10, l4" in infer(model, "--plan", "--card", "v100", status=2, device=None).stderr
    assert "--device cpu" in infer(model, CAT, "--card", "t4", status=2).stderr
