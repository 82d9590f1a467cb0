import os
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
import videos
from PIL import Image

from vidcl import InputError, read_clip
from vidcl.data.decoding import container, geometry, video
from vidcl.data.decoding.jobs import Job, Settings, digests, run_job
from vidcl.data.decoding.pool import run_jobs
from vidcl.data.manifest import Span
from vidcl.data.source import ClipList

CENTRES = [3, 9, 15, 21, 28, 34, 40, 46]


def read(path, count=8, **span):
    return read_clip(path, count, **span).permute(0, 2, 3, 1).numpy()


def decoded(outcome):
    assert outcome.clip, outcome.cause
    return ClipList([outcome.clip]).decode(0, np.arange(outcome.clip.frames))


def rotated(path, matrix=(0, 1, -1, 0)):
    """Give the track a display matrix: by default, the one that a phone held upright writes."""
    data = videos.write(path).read_bytes()
    identity = struct.pack(">9i", 1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)
    at = data.index(identity, data.index(b"tkhd"))
    a, b, c, d = (value << 16 for value in matrix)
    path.write_bytes(data[:at] + struct.pack(">9i", a, b, 0, c, d, 0, 0, 0, 1 << 30) + data[at + 36 :])
    return path


def anamorphic(path):
    return videos.write(path, options={"aspect": "4/3"})


def full_range_709(path):
    tags = {"colorspace": "bt709", "color_range": "pc"}
    return videos.write(path, options=tags, convert={"dst_colorspace": "ITU709", "dst_color_range": "JPEG"})


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("plain.mp4", {}),
        ("open_gop.mp4", {"options": {"x264-params": "open-gop=1:bframes=3:b-adapt=0:scenecut=0"}}),
        ("h264.mkv", {}),
        ("h264.ts", {}),
        ("raw.h264", {}),
        ("camera.mjpeg", {"codec": "mjpeg", "pixels": "yuvj420p"}),
        ("b_frames.avi", {"codec": "mpeg4", "options": {"bf": "2"}}),
        ("odd.webm", {"codec": "libvpx-vp9", "size": (49, 65)}),
        ("hevc10.mp4", {"codec": "libx265", "pixels": "yuv420p10le", "options": {"x265-params": "log-level=0"}}),
        ("av1.mp4", {"codec": "libsvtav1", "size": (64, 64)}),
        ("a: b 猫.MP4", {}),
    ],
)
def test_each_encoding_gives_the_right_frames(tmp_path, name, encoding):
    path = videos.write(tmp_path / name, **encoding)
    assert videos.numbers(read(path)) == CENTRES
    assert videos.numbers(read(path, 50)) == list(range(50))
    assert np.abs(read(path)[0, -3, 3] - np.array([220, 20, 20])).max() < 16


def test_frames_cut_by_an_edit_list_are_not_shown(tmp_path):
    path = videos.write(tmp_path / "cut.mp4", stamps=range(-10, 40))
    assert videos.numbers(read(path, 40)) == list(range(10, 50))


def test_segments_are_cut_by_time_stamp(tmp_path):
    path = videos.write(tmp_path / "vfr.mp4", stamps=[*range(25), *range(25, 150, 5)])
    assert videos.numbers(read(path, 5, start=2, end=3)) == [30, 31, 32, 33, 34]
    assert videos.numbers(read(path, 1, start=2.05, end=2.1)) == [30]


def test_rotation_and_pixel_aspect_are_applied(tmp_path):
    upright = read(rotated(tmp_path / "phone.mp4"))
    assert upright.shape[1:3] == (64, 48)
    assert videos.numbers(np.rot90(upright, 1, (1, 2))) == CENTRES
    assert read(anamorphic(tmp_path / "wide.mp4")).shape[1:3] == (48, 85)


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((-1, 0, 0, 1), lambda frames: frames[:, :, ::-1]),
        ((1, 0, 0, -1), lambda frames: frames[:, ::-1]),
        ((0, 1, 1, 0), lambda frames: frames.swapaxes(1, 2)),
        ((0, -1, -1, 0), lambda frames: frames.swapaxes(1, 2)[:, ::-1, ::-1]),
    ],
)
def test_a_mirrored_video_is_read_as_it_is_shown(tmp_path, matrix, shown):
    assert np.array_equal(read(rotated(tmp_path / "a.mp4", matrix)), shown(read(videos.write(tmp_path / "b.mp4"))))


def test_tags_that_are_not_utf8_do_not_matter(tmp_path):
    path = videos.write(tmp_path / "a.avi", codec="mpeg4", before=lambda file: file.metadata.update(title="cafe!"))
    path.write_bytes(path.read_bytes().replace(b"cafe!", b"caf\xe9!"))
    assert videos.numbers(read(path)) == CENTRES


def test_colours_of_full_range_709_and_of_grey(tmp_path):
    frame = read(full_range_709(tmp_path / "709.mp4"))[0].astype(int)
    assert np.abs(frame[-3, 3] - [220, 20, 20]).max() <= 6
    assert np.abs(frame[24, 40] - 100).max() <= 2
    assert np.abs(read(videos.write(tmp_path / "grey.mkv", codec="ffv1", pixels="gray"))[0, 24, 40] - 100.0).max() <= 2


@pytest.mark.parametrize(
    ("size", "matrix", "tags"),
    [((720, 1280), "ITU709", {}), ((576, 720), "ITU601", {}), ((720, 1280), "ITU601", {"colorspace": "smpte170m"})],
)
def test_without_a_tag_the_size_decides_the_colours(tmp_path, size, matrix, tags):
    path = videos.write(tmp_path / "a.mp4", 1, size=size, options=tags, convert={"dst_colorspace": matrix})
    with av.open(str(path)) as file:
        assert (next(file.decode()).colorspace == 2) == (not tags)
    assert np.abs(read(path, 1)[0, -9, 9] - np.array([220, 20, 20])).max() <= 4


def write_planes(path, planes, **options):
    """One lossless 4:4:4 frame with exactly these values."""
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", 25, {"qp": "0"} | options, height=48, width=64, pix_fmt="yuv444p")
        frame = av.VideoFrame.from_ndarray(np.stack(planes).round().astype(np.uint8), "yuv444p")
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return path


@pytest.mark.parametrize(("levels", "black", "white"), [("tv", 16, 235), ("pc", 0, 255)])
def test_colours_of_ycgco(tmp_path, levels, black, white):
    red, green, blue = videos.numbered(5).transpose(2, 0, 1) / 255 * (white - black) + black
    planes = green / 2 + (red + blue) / 4, green / 2 - (red + blue) / 4 + 128, (red - blue) / 2 + 128
    path = write_planes(tmp_path / "a.mp4", planes, colorspace="ycgco", color_range=levels)
    assert np.abs(read(path, 1)[0] - videos.numbered(5).astype(int)).max() <= 2


def test_what_is_intact_but_not_supported_is_not_called_damaged(tmp_path):
    with pytest.raises(InputError, match="colour matrix .* is not supported"):
        read(write_planes(tmp_path / "a.mp4", np.zeros((3, 48, 64)), colorspace="ictcp"))
    with pytest.raises(InputError, match="format is not supported"):
        read(videos.write(tmp_path / "a.swf", codec="flv"))


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.ts", "mpeg2video")])
@pytest.mark.parametrize("first_field", [0, 1])
def test_interlaced_video_shows_its_first_field_without_combing(tmp_path, name, codec, first_field):
    woven = videos.numbered(0b01010101)
    woven[first_field::2] = videos.numbered(0b10101010)[first_field::2]
    options = {"flags": "+ildct+ilme", "field_order": ["tt", "bb"][first_field], "colorspace": "bt709", "qmax": "2"}
    with av.open(str(tmp_path / name), "w") as output:
        stream = output.add_stream(codec, 25, options, height=48, width=64)
        fields = av.filter.Graph()  # the only way to mark a frame as interlaced
        source = fields.add_buffer(width=64, height=48, format="yuv420p", time_base=Fraction(1, 25))
        marking = fields.add("setfield", ["tff", "bff"][first_field])
        fields.link_nodes(source, marking, fields.add("buffersink")).configure()
        for number in range(20):
            frame = av.VideoFrame.from_ndarray(woven, "rgb24")
            frame.pts = number
            fields.push(frame.reformat(format="yuv420p", dst_colorspace="ITU709", threads=1))
            output.mux(stream.encode(fields.pull()))
        output.mux(stream.encode(None))
    frames = read(tmp_path / name, 3).astype(int)
    assert np.abs(frames - videos.numbered(0b10101010))[:, 2:10, 4::8].max() < 16
    assert np.abs(frames[:, -3, 3] - [220, 20, 20]).max() <= 6


@pytest.mark.parametrize(("size", "flags"), [(16, 0), (256, av.stream.Disposition.attached_pic)])
def test_the_main_stream_is_read_not_a_preview_or_cover_art(tmp_path, size, flags):
    extras = []

    def before(output):
        extras.append(output.add_stream("mjpeg", 25, width=size, height=size, pix_fmt="yuvj420p"))
        extras[0].disposition = flags

    def adjust(output, stream):
        stream.disposition = av.stream.Disposition.default
        output.mux(extras[0].encode(av.VideoFrame(size, size, "yuvj420p")))

    assert videos.numbers(read(videos.write(tmp_path / "two.mp4", before=before, adjust=adjust))) == CENTRES


def test_short_clips_repeat_frames(tmp_path):
    assert videos.numbers(read(videos.write(tmp_path / "one.mp4", 1))) == [0] * 8
    assert videos.numbers(read(videos.write(tmp_path / "four.mp4", 4))) == [0, 0, 1, 1, 2, 2, 3, 3]


def test_a_file_with_fewer_frames_than_packets_is_intact(tmp_path, monkeypatch):
    path = videos.write(tmp_path / "xvid.avi", codec="mpeg4")
    promised = container.list_packets(videos.write(tmp_path / "longer.avi", 57, "mpeg4"), lambda: None)
    monkeypatch.setattr(video, "list_packets", lambda *_: promised)
    assert videos.numbers(read(path)) == CENTRES


@pytest.mark.parametrize(
    ("name", "encoding", "cause"),
    [
        ("cut.avi", {"codec": "mpeg4"}, "cut short"),
        ("cut.webm", {"codec": "libvpx-vp9"}, "cut short"),
        ("fast_start.mp4", {"muxing": {"movflags": "faststart"}}, "cut short"),
        ("no_index.mp4", {}, "damaged, or unfinished"),
    ],
)
def test_a_truncated_file_is_reported(tmp_path, name, encoding, cause):
    path = videos.write(tmp_path / name, 200, **encoding)
    os.truncate(path, path.stat().st_size * 6 // 10)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read(path)


def test_files_that_are_not_videos_are_named(tmp_path):
    (tmp_path / "empty.mp4").touch()
    videos.write(tmp_path / "real.mp4")
    (tmp_path / "playlist.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    with av.open(str(tmp_path / "audio.mp4"), "w") as output:
        sound, frame = output.add_stream("aac", 8000), av.AudioFrame("s16", "mono", 8000)
        frame.sample_rate = 8000
        output.mux([*sound.encode(frame), *sound.encode(None)])
    causes = {"empty": "an empty file", "audio": "no video stream", "playlist": "not a readable", "absent": "no such"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}.mp4: {cause}"):
            read(tmp_path / f"{name}.mp4")


def test_limits_are_checked_before_decoding(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=f"limit of {geometry.MAX_HOURS} hours"):
        read(videos.write(tmp_path / "long.mkv", 2, stamps=[0, 25 * 3600 * 13]))
    monkeypatch.setattr(container, "MAX_VIDEO_PIXELS", 1000)
    with pytest.raises(InputError, match="64x48 is past the limit"):
        read(videos.write(tmp_path / "large.mp4"))


def test_one_pass_serves_all_segments(tmp_path):
    spans = [Span(0, 0.4), Span(1.6, 9), Span(5, 6), Span(100, 102, maybe_cut=True)]
    first, clamped, late, cut = run_job(Job(videos.write(tmp_path / "a.mp4"), spans), Settings(frames=2))
    assert [videos.numbers(decoded(outcome)) for outcome in (first, clamped, cut)] == [[2, 7], [42, 47], [12, 37]]
    assert (first.clamped, clamped.clamped, cut.clamped) == (False, True, False)
    assert "ends at 2.00 s" in late.cause


def test_digests_keep_the_values_that_stores_hold(tmp_path):
    (tmp_path / "1.jpg").write_bytes(b"first")
    (tmp_path / "2.jpg").write_bytes(b"second")
    assert digests(Job(tmp_path)) + digests(Job(tmp_path / "1.jpg", [Span(1, 2.5)])) == [
        12312730912333558939,
        8327788221051700725,
    ]


@pytest.mark.parametrize("pattern", ["frame{}.png", "img_{:05d}.jpg"])
@pytest.mark.parametrize("first", [0, 1])
def test_frame_folders_are_sorted_by_number(tmp_path, pattern, first):
    for number in range(12):
        Image.fromarray(videos.numbered(number)).save(tmp_path / pattern.format(number + first))
    (tmp_path / "._frame1.png").write_bytes(b"resource fork")
    assert videos.numbers(read(tmp_path, 12)) == list(range(12))


def test_photos_become_upright_rgb(tmp_path):
    picture, exif = Image.fromarray(videos.numbered(5)), Image.Exif()
    exif[0x0112] = 6
    picture.rotate(90, expand=True).save(tmp_path / "turned.jpg", exif=exif)
    picture.convert("CMYK").save(tmp_path / "cmyk.jpg")
    picture.convert("L").save(tmp_path / "grey.jpg")
    picture.convert("RGBA").save(tmp_path / "alpha.png")
    Image.fromarray(np.asarray(picture.convert("L"), np.uint16) * 257).save(tmp_path / "deep.png")
    for path in tmp_path.iterdir():
        frames = read(path, 1)
        assert (frames.shape, videos.numbers(frames)) == ((1, 48, 64, 3), [5]), path.name
        assert np.abs(frames[0, 24, 40] - 100.0).max() <= 3, path.name


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_stalling_file_costs_only_itself(tmp_path):
    os.mkfifo(tmp_path / "stall.mp4")
    jobs = [Job(tmp_path / "stall.mp4"), Job(videos.write(tmp_path / "good.mp4"))]
    (stalled,), (good,) = run_jobs(jobs, Settings(frames=8), workers=1, stall_seconds=2)
    assert "stalled" in stalled.cause
    assert videos.numbers(decoded(good)) == CENTRES


def test_a_crashing_file_costs_only_itself(tmp_path):
    class Crashes:
        def __reduce__(self):
            return os._exit, (139,)

    jobs = [Job(tmp_path / "crash.mp4", [Crashes()]), Job(videos.write(tmp_path / "good.mp4"))]
    (crashed,), (good,) = run_jobs(jobs, Settings(frames=8), workers=1)
    assert "crashed" in crashed.cause
    assert videos.numbers(decoded(good)) == CENTRES


def test_decord_reads_what_it_is_trusted_with_and_refuses_the_rest(tmp_path):
    pytest.importorskip("decord")
    trusted = [
        videos.write(tmp_path / "plain.mp4"),
        videos.write(tmp_path / "plain.mkv"),
    ]
    refused = {
        "variable frame rate": videos.write(tmp_path / "vfr.mp4", stamps=[*range(25), *range(25, 150, 5)]),
        "edit list": videos.write(tmp_path / "cut.mp4", stamps=range(-10, 40)),
        "vp9": videos.write(tmp_path / "a.webm", codec="libvpx-vp9"),
        "MPEG-TS": videos.write(tmp_path / "a.ts"),
        "rotation": rotated(tmp_path / "phone.mp4"),
        "non-square": anamorphic(tmp_path / "wide.mp4"),
        "interlacing": videos.write(tmp_path / "fields.mp4", options={"flags": "+ildct"}),
        "other than BT.601": videos.write(tmp_path / "untagged_hd.mp4", 2, size=(720, 1280)),
        "use --decoder pyav": full_range_709(tmp_path / "709.mp4"),
    }
    outcomes = list(run_jobs(map(Job, [*trusted, *refused.values()]), Settings(frames=8, decoder="decord"), 1))
    for path, (outcome,) in zip(trusted, outcomes, strict=False):
        assert videos.numbers(decoded(outcome)) == CENTRES
        assert np.abs(decoded(outcome) - read(path).astype(int)).mean() < 3
    for cause, (outcome,) in zip(refused, outcomes[len(trusted) :], strict=True):
        assert cause in outcome.cause
