"""Image files as people have them, and broken ones. Pillow says what each should hold."""

import io
import struct
import zlib

import numpy as np
import pytest
from command import CAT, infer_output, refusal
from PIL import Image, ImageOps
from tiny_models import colour_model, echo_model, noise_picture

PHOTO = Image.open(CAT).resize((131, 87))
ORIENTATION = 0x112


def encode(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def check_decodes(folder, content, levels=0, expected=None):
    """Through a model of the picture's own size, so that nothing is resized."""
    if expected is None:
        expected = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB"))
    (folder / "picture.jpg").write_bytes(content)  # The name must not matter.
    model = echo_model(folder / "m.onnx", (1, *expected.shape), np.uint8)
    got = infer_output(model, folder / "picture.jpg", "--resize", "stretch")
    np.testing.assert_allclose(got[0], expected, rtol=0, atol=levels)


def refused(folder, content):
    (folder / "picture.jpg").write_bytes(content)
    return refusal(colour_model(folder / "m.onnx"), folder / "picture.jpg").partition("picture.jpg: ")[2]


JPEG_LEVELS = 1  # Pillow's is libjpeg-turbo too, but it rounds CMYK in its own way.
JPEG_FORMS = [{}, {"subsampling": 0}, {"progressive": True}, {"optimize": True}, {"restart_marker_rows": 2}]


@pytest.mark.parametrize("options", JPEG_FORMS, ids=str)
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_jpeg(tmp_path, mode, options):
    check_decodes(tmp_path, encode(PHOTO.convert(mode), "JPEG", quality=90, **options), JPEG_LEVELS)


@pytest.mark.parametrize(
    "form", ["PNG RGB", "PNG RGBA", "PNG P", "PNG L", "PNG LA", "PNG 1", "BMP RGB", "BMP P", "GIF P"]
)
def test_lossless_formats(tmp_path, form):
    kind, mode = form.split()
    check_decodes(tmp_path, encode(PHOTO.convert(mode), kind))


@pytest.mark.parametrize(
    "options", [{}, {"lossless": True}, {"save_all": True, "append_images": [PHOTO.rotate(90)]}]
)
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_webp(tmp_path, mode, options):
    picture = PHOTO.convert(mode)
    if mode == "RGBA":
        picture.putalpha(200)
    check_decodes(tmp_path, encode(picture, "WEBP", **options))


def test_16_bit_png(tmp_path):
    grey = np.array(PHOTO.convert("L"))
    content = encode(Image.fromarray(grey.astype(np.uint16) * 256 + 99), "PNG")
    check_decodes(tmp_path, content, expected=np.dstack([grey] * 3))


def test_top_down_bmp(tmp_path):
    content = encode(PHOTO, "BMP")
    check_decodes(tmp_path, content[:22] + struct.pack("<i", -PHOTO.height) + content[26:])


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize(
    ("kind", "mode", "endian"), [("JPEG", "RGB", "<"), ("JPEG", "L", ">"), ("PNG", "RGB", ">"), ("WEBP", "RGB", "<")]
)
def test_exif_orientation(tmp_path, kind, mode, endian, orientation):
    exif = Image.Exif()
    exif.endian = endian
    exif.update({0x10F: "a camera's maker", ORIENTATION: orientation})
    check_decodes(tmp_path, encode(PHOTO.convert(mode), kind, exif=exif), JPEG_LEVELS if kind == "JPEG" else 0)


def app1(body):
    return b"\xff\xe1" + struct.pack(">H", len(body) + 2) + body


def test_what_may_surround_a_jpeg(tmp_path):
    plain = encode(PHOTO, "JPEG")
    expected = np.array(Image.open(io.BytesIO(plain)))
    thumbnail_in_broken_exif = app1(b"Exif\0\0II*\0\xff\xff\xff\xff" + encode(PHOTO.resize((8, 8)), "JPEG"))
    for content in (
        plain + b"\0\0\0\x18ftypmp42 a motion photo's video \xff\xd8\xff",
        plain[:-2] + b"\xff\xff" + plain[-2:],
        plain[:-2] + bytes(40) + plain[-2:],
        plain[:2] + thumbnail_in_broken_exif + plain[2:],
        plain[:-2],
        plain.replace(b"\xff\xda", b"stray bytes\xff\xda"),
        plain[: plain.index(b"\xff\xc4")] + plain[plain.index(b"\xff\xda") :],  # A webcam leaves its tables out.
    ):
        check_decodes(tmp_path, content, JPEG_LEVELS, expected)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "GIF", "WebP"])
@pytest.mark.parametrize("kept", [0.4, 0.9, 0.995])
def test_a_cut_file_is_refused(tmp_path, kind, kept):
    content = encode(PHOTO, kind)
    assert f"the {kind} is truncated" in refused(tmp_path, content[: int(kept * len(content))])


@pytest.mark.parametrize("options", JPEG_FORMS, ids=str)
@pytest.mark.parametrize("kept", [0.5, 0.9])
def test_a_cut_jpeg_with_an_end_marker_is_refused(tmp_path, options, kept):
    content = encode(PHOTO, "JPEG", quality=90, **options)
    assert "truncated" in refused(tmp_path, content[: int(kept * len(content))] + b"\xff\xd9")


@pytest.mark.parametrize("options", JPEG_FORMS, ids=str)
def test_a_cut_below_the_crop_is_refused(tmp_path, options):
    content = encode(noise_picture(40, 900), "JPEG", **options)
    assert "truncated" in refused(tmp_path, content[: int(0.98 * len(content))] + b"\xff\xd9")


def test_a_progressive_jpeg_without_its_last_scan_is_refused(tmp_path):
    content = encode(PHOTO, "JPEG", progressive=True)
    assert "truncated" in refused(tmp_path, content[: content.rindex(b"\xff\xc4")])


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png_claiming(width, height, data=b""):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT", zlib.compress(data)) + png_chunk(b"IEND", b"")


def jpeg_with_frame(marker, bits, width, height):
    content = encode(PHOTO, "JPEG")
    at = content.index(b"\xff\xc0")
    return content[:at] + struct.pack(">BBHBHH", 0xFF, marker, 17, bits, height, width) + content[at + 9 :]


def with_segment(marker, body):
    content = encode(PHOTO, "JPEG")
    return content[:2] + struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body + content[2:]


REFUSED = {
    "the file is empty": b"",
    "not an image: expected": b"<html>404</html>",
    "not an image that can be read": b"BMW 320i, for sale",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "WebP cannot be decoded": encode(PHOTO, "WEBP").replace(b"\x9d\x01\x2a", b"bad"),
    "a Huffman table is damaged": with_segment(0xC4, b"\x10" + bytes(14) + b"\xff\xff" + bytes(510)),
    "Bogus DQT index 9": with_segment(0xDB, b"\x09" + bytes(64)),
    "more scans than the limit": encode(PHOTO, "JPEG")[:-2] + b"\xff\xda\0\2" * 600 + b"\xff\xd9",
    "TIFF is not supported": encode(PHOTO, "TIFF"),
    "HEIC is not supported": b"\0\0\0\x18ftypheic\0\0\0\0mif1heic",
    "too large: it is 60000x60000": png_claiming(60000, 60000),
    "too large: it is 20000x20000": jpeg_with_frame(0xC0, 8, 20000, 20000),
    "arithmetic-coded": jpeg_with_frame(0xC9, 8, *PHOTO.size),
    "12-bit": jpeg_with_frame(0xC1, 12, *PHOTO.size),
    "PNG cannot be decoded": png_claiming(1, 1, bytes(40 << 20)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_cause(tmp_path, message):
    assert message in refused(tmp_path, REFUSED[message])


@pytest.mark.parametrize("size", [(1, 1), (8, 8), (17, 9)])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP"])
def test_a_tiny_file_is_not_taken_for_a_cut_one(tmp_path, kind, size):
    content = encode(noise_picture(*size).convert("L"), kind, optimize=True)
    expected = np.array(Image.open(io.BytesIO(content)).convert("RGB").resize((20, 20), Image.BILINEAR))
    check_decodes(tmp_path, content, JPEG_LEVELS if kind == "JPEG" else 0, expected)
