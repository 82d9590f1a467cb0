import unicodedata
from datetime import timedelta

import pytest
from folders import touch
from hypothesis import given
from hypothesis import strategies as st
from pictures import photos, save_all
from workbooks import write_workbook

from vidcl import InputError
from vidcl.data.manifest import Span
from vidcl.data.sources import own

CLEAN = "path,label,start,end,split,group\na.mp4,7,1.5,1200.5,train,x\na.mp4,run,1201,1203,test,x\n"


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "list.csv").write_text(text, encoding="utf-8")
        return own.read_csv(tmp_path / "list.csv")

    return read_text


@pytest.mark.parametrize(
    "header",
    [
        "path,label,start_time,end_time,set,group",
        "File Name,Class,Start (s),End (s),Subset,Recording ID",
        "videoPath,className,startTime,stopTime,partition,session",
        "video,action,t_start,t_end,split,source_video",
        "filename,category,From,To,Phase,group_id",
    ],
)
def test_the_usual_headings(read, header):
    manifest = read(header + CLEAN[CLEAN.index("\n") :])
    assert manifest.rows == read(CLEAN).rows
    assert not manifest.notes


@pytest.mark.parametrize(
    ("columns", "cells", "span"),
    [
        ("start_ms,end_ms", "1500,4000", Span(1.5, 4)),
        ("start,duration", "1.5,2.5", Span(1.5, 4)),
        ("start,end,duration", "1.5,4,99", Span(1.5, 4)),
        ("start,end,start_frame,end_frame", "1.5,4,45,120", Span(1.5, 4)),
        ("start,end", '"1,200.5","1.300,5"', Span(1200.5, 1300.5)),
        ("start,end", "NA,NA", Span()),
        ("duration,size_in_mb", "9,2", Span()),
        ("start_date,from,set,vehicle", "2024-05-01,youtube,2,train", Span()),
    ],
)
def test_the_span_that_columns_give(read, columns, cells, span):
    (row,) = read(f"path,label,{columns}\na.mp4,x,{cells}").rows
    assert (row.span, row.split) == (span, "")


def test_ignored_columns_are_named_and_the_documented_heading_wins(read):
    manifest = read(",video,path,class,label,Notes,blank\n0,v1,a.mp4,3,run,fine,\n1,v1,a.mp4,3,run,again,")
    assert [(row.name, row.label) for row in manifest.rows] == [("a.mp4", "run")]
    ignored = [f"column that is not read: '{name}'" for name in ("column 1", "video", "class", "Notes")]
    assert list(manifest.notes) == [*ignored, "repeated rows, read once"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label,start_frame,end_frame\na.mp4,x,1,9", "'start_frame' seems to mark a part"),
        ("path,label,onset,offset\na.mp4,x,1,9", "'offset' seems to mark a part"),
        ("path,label,In,Out\na.mp4,x,00:00:01:05,00:00:02:00", "'In' seems to mark a part"),
        ("path,label,start_time\na.mp4,x,12:00:05 AM", "is not a time"),
        ("path,label,début,fin\na.mp4,x,1,2\na.mp4,x,3,4", "listed again with another 'début'"),
        ("path,label,use\na.mp4,x,train\nb.mp4,x,test", "'use' seems to hold clips out"),
        ("path,label,is_valid\na.mp4,x,False\nb.mp4,x,True", "'is_valid' seems to hold clips out"),
        ("file,video,label\na.mp4,b.mp4,x", "both 'file' and 'video' could be the column 'path'"),
        ("path,label\na.mp4,#N/A", "formula error"),
    ],
)
def test_a_list_that_would_give_other_clips_is_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_spellings_of_a_label_are_one_class(read):
    assert read("path,label\na.mp4,push up\nb.mp4,Push  up").classes == ["Push up"]


def test_a_row_that_names_a_folder_is_a_clip_whatever_it_shows(read, tmp_path):
    folder = save_all(photos(5), tmp_path / "take")
    assert [row.path for row in read("path,label\ntake,x").rows] == [folder]


def test_accents_in_paths(read, tmp_path):
    composed, apart = (unicodedata.normalize(form, "é.mp4") for form in ("NFC", "NFD"))
    touch(tmp_path, apart, "~a.mp4")
    assert all(row.found for row in read(f"path,label\n{composed},x\n~a.mp4,x").rows)
    touch(tmp_path, composed)
    assert len({row.name for row in read(f"path,label\n{composed},x\n{apart},x").rows}) == 2


def seconds(count):
    return timedelta(seconds=count)


HEADER = ["Path", "Label", "Start", "End", "Split", "Group"]
FORMULA = b' t="str"><f>"a"&amp;".mp4"</f><v>a.mp4</v>'


def test_a_workbook_reads_like_a_clean_csv(read, tmp_path):
    rows = [
        ["My clips"],
        [],
        HEADER,
        [FORMULA, 7, seconds(1.5), seconds(1200.5), "Train", "x"],
        ["a.mp4", "run ", "20:01", b"><f>1201+2</f><v>1203</v>", "test"],
    ]
    sheets = {"About": [["Filmed in May"]], "Clips": rows, "Old": [HEADER, ["b.mp4", "x"]]}
    manifest = own.read_csv(write_workbook(tmp_path / "list.XLSX", sheets, hidden=["Old"], merged="F4:F5"))
    assert manifest.rows == read(CLEAN).rows
    assert [note.split(": ")[1] for note in manifest.notes] == ["'Old'", "'About'"]


def test_sheets_are_joined_and_may_name_the_split(tmp_path):
    sheets = {"Train": [["path", "label"], ["a.mp4", "007"]], "Test": [["class", "file"], [1.5, "b.mp4"]]}
    rows = own.read_csv(write_workbook(tmp_path / "list.xlsx", sheets)).rows
    assert [(row.name, row.label, row.split) for row in rows] == [("a.mp4", "007", "train"), ("b.mp4", "1.5", "test")]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([seconds(90 * 60), seconds(25 * 3600)], "1:30 may mean hours and minutes"),
        ([b"><f>1+1</f><v></v>"], "formulas without results"),
        ([b' t="e"><f>1/0</f><v>#DIV/0!</v>'], "sheet 'Clips', row 2: 'start' holds the formula error #DIV/0!"),
    ],
)
def test_a_workbook_with_unclear_times_is_refused(tmp_path, cells, cause):
    with pytest.raises(InputError, match=cause):
        own.read_csv(write_workbook(tmp_path / "list.xlsx", {"Clips": [HEADER, ["a.mp4", "x", *cells]]}))


def test_workbooks_that_are_not_read(tmp_path):
    touch(tmp_path, "old.xls", "text.xlsx")
    write_workbook(tmp_path / "vast.xlsx", {"Clips": [HEADER]}, first_row=10**8)
    for name, cause in [("old.xls", "Save it as .xlsx"), ("text.xlsx", "not a readable"), ("vast.xlsx", "limit of")]:
        with pytest.raises(InputError, match=cause):
            own.read_csv(tmp_path / name)


@given(place=st.integers(0, 4000), byte=st.integers(0, 255))
def test_a_damaged_workbook_is_read_rightly_or_refused(tmp_path_factory, place, byte):
    path = write_workbook(tmp_path_factory.mktemp("damaged") / "list.xlsx", {"Clips": [HEADER, ["a.mp4", "x", 1, 2]]})
    data = bytearray(path.read_bytes())
    data[place % len(data)] = byte
    path.write_bytes(data)
    try:
        rows = own.read_csv(path).rows
    except InputError as error:
        assert "list.xlsx" in str(error)
    else:
        assert [(row.label, row.span) for row in rows] == [("x", Span(1, 2))]
