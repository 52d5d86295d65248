import pytest

from seqcore.text.spacing import join_texts


@pytest.mark.parametrize(
    "marked",
    [
        "One.| Two.",
        "我来了。|他说：“走吧。”|OK。",
        "你好!|“我很好”",
        "猫です。|コーヒー|です",
        "네.| 학생입니다.",
        "สวัสดี| ขอบคุณ",
        "He wrote 猫.| Then he left.",
    ],
)
def test_parts_are_joined_as_their_script_wants(marked):
    assert join_texts([each.strip() for each in marked.split("|")]) == marked.replace("|", "")
