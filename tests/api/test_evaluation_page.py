import base64
from html.parser import HTMLParser

import pytest
import simplejpeg
import videos
from PIL import Image

from vidcl.api import evaluation_page
from vidcl.api.evaluation import Confusion, Evaluation, Mistake
from vidcl.api.evaluation_page import write_page
from vidcl.errors import InputError


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.strips, self.texts = set(), [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.addresses += [value for key, value in attrs if key in ("src", "href")]
        if tag == "figure":
            self.strips.append([])
        if tag == "img":
            self.strips[-1].append(simplejpeg.decode_jpeg(base64.b64decode(dict(attrs)["src"].split(",")[1])))

    def handle_data(self, data):
        self.texts.append(data.strip())


def mistake(path, start=None, end=None, name="clip", label="a"):
    return Mistake(name=name, path=path and str(path), start=start, end=end, label=label, predicted="b", score=0.9)


def page_of(tmp_path, **fields):
    plain = {"clips": 8, "accuracy": 62.5, "mean_class_accuracy": 60.0, "per_class": {"a": 60.0}}
    plain |= {"seen_in_training": 0, "other_classes": {}, "skipped": {}, "mistakes": [], "confusions": []}
    write_page(Evaluation(**plain | fields), tmp_path / "new" / "page.html")
    return Page(tmp_path / "new" / "page.html")


def test_each_wrong_clip_is_shown_with_its_own_frames(tmp_path):
    video = videos.write(tmp_path / "a.mp4", 48)
    Image.fromarray(videos.numbered(77)).save(tmp_path / "b.png")
    mistakes = [mistake(video, 0.4, 0.64), mistake(tmp_path / "b.png"), mistake(video)]
    page = page_of(tmp_path, mistakes=[*mistakes, mistake(tmp_path / "gone.mp4"), mistake(None)])
    shown = [videos.numbers(strip) if strip else [] for strip in page.strips]
    assert shown == [[10, 11, 12, 13, 14, 15], [77], [4, 12, 20, 28, 36, 44], [], []]
    assert {"no such file", "it was given in memory", "62.5%"} <= set(page.texts)
    assert all(address.startswith(("data:image/jpeg;", "#")) for address in page.addresses)


def test_names_stay_text(tmp_path):
    name = '"><script>alert(1)</script>{{ 7 * 7 }}\u202e\udce9'
    named = {field: {name: 1} for field in ("per_class", "other_classes", "notes")} | {"skipped": {name: name}}
    wrong = {"mistakes": [mistake(None, name=name, label=name)], "confusions": [Confusion(name, name, 1)]}
    page = page_of(tmp_path, **named, **wrong)
    assert "script" not in page.tags
    assert page.texts.count(name[:-2] + "\\u202e\\udce9") == 9


def test_long_lists_are_ordered_and_cut_with_their_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(evaluation_page, "MOST_ROWS", 1000)
    per_class = {f"class {number}": 100 - number / 10 for number in range(1000)}
    page = page_of(tmp_path, per_class=per_class, mistakes=[mistake(None)] * 1500)
    assert [text for text in page.texts if text in per_class] == list(per_class)[::-1]
    assert (len(page.strips), page.texts.count("clip")) == (200, 1200)
    assert "1,300 more, of which 1,000 are listed" in page.texts


def test_a_page_is_never_written_over_another_kind_of_file(tmp_path):
    with pytest.raises(InputError, match=r"ends in \.html"):
        write_page(None, tmp_path / "list.csv")
