"""Runs the skills' scripts as an agent would, and looks inside what they write. Start it with run.sh."""

import shutil
import struct
import unittest
import wave
from datetime import date
from pathlib import Path

import openpyxl
import pandas as pd
from chital_font import chinese_font
from chital_tables import read_table
from chital_theme import font_file
from chital_xlsx import write_xlsx
from harness import SKILLS, WORK, call, contains, deliver, refuse, succeed, write
from PIL import Image, ImageFont
from skill_examples import EXAMPLE_OUT, run_example
from workbook_samples import patch, small

CHART, PROFILE = "charts/scripts/chart.py", "data-analysis/scripts/profile_table.py"
SITE, JOIN, VALIDATE = "web-page/scripts/check_site.py", "podcast/scripts/join.py", "skill-creator/scripts/validate.py"


def setUpModule():
    for sample in (Path(__file__).parent / "samples").iterdir():
        write(sample.name, sample.read_bytes())
    for language, x, by, y, title in [
        ("en", "date", "region", "revenue", "The West rose from $640 to $910"),
        ("zh", "日期", "地区", "销售额", "直营门店与华南的差距正在缩小"),
    ]:
        name = f"line-{language}.png"
        succeed(CHART, "line", f"sales-{language}.csv", name, "--x", x, "--y", y, "--by", by, "--title", title)
        deliver(WORK / name)


class Charts(unittest.TestCase):
    def test_kinds(self):
        sums = ["--x", "地区", "--y", "销售额", "--agg", "sum"]
        for kind, options in {
            "bar": [*sums, "--source", "来源：季度台账"],
            "barh": [*sums, "--sort"],
            "pie": sums,
            "scatter": ["--x", "订单数", "--y", "销售额", "--by", "地区"],
            "hist": ["--x", "销售额"],
        }.items():
            succeed(CHART, kind, "sales-zh.csv", WORK / f"{kind}-zh.png", "--title", "华东的销售额最高", *options)
            with Image.open(WORK / f"{kind}-zh.png") as image:
                self.assertEqual(image.size, (1600, 900))
            deliver(WORK / f"{kind}-zh.png")

    def test_chinese_shapes(self):
        fonts = [ImageFont.truetype(file, 40) for file in (chinese_font(), font_file())]
        for letter, shapes in ("直", 2), ("A", 1):
            self.assertEqual(len({bytes(font.getmask(letter)) for font in fonts}), shapes)

    def test_one_import_styles_plain_code(self):
        code = "import chital_style, matplotlib.pyplot as p; p.bar(['直', '門'], [-1, 2]); p.title('增长率')\n"
        succeed(write("plain.py", code + "p.savefig('plain.svg'); p.savefig('plain.pdf')"))
        self.assertRegex((WORK / "plain.svg").read_text(encoding="utf-8"), "NotoSansCJK")

    def test_bad_input(self):
        refuse("the columns are: date", CHART, "bar", "sales-en.csv", "x.png", "--x", "area", "--y", "revenue")
        refuse("--agg", CHART, "bar", "sales-en.csv", "x.png", "--x", "region", "--y", "revenue")


class Data(unittest.TestCase):
    def test_as_people_save_it(self):
        text, expected = (WORK / "sales-zh.csv").read_text(encoding="utf-8"), read_table(WORK / "sales-zh.csv")
        self.assertEqual((expected["销售额"].sum(), expected["日期"].max()), (9380.5, pd.Timestamp("2025-03-01")))
        for name, data in {
            "bom": text.encode("utf-8-sig"),
            "gbk": text.replace("\n", "\r\n").encode("gbk"),
            "tabs": text.replace(",", "\t").encode("utf-16"),
            "semicolons": text.replace(",", ";").replace(".", ","),
            "title": "销售台账,,,\n\n" + text.replace("\n", "\n,,,\n"),
        }.items():
            with self.subTest(name):
                pd.testing.assert_frame_equal(read_table(write(f"{name}.csv", data)), expected)
        contains(succeed(PROFILE, "gbk.csv", "--xlsx", WORK / "sales-zh.xlsx"), "9 rows", "sum 9380.5", "华东 (3)")

    def test_little_chinese_far_down(self):
        path = write("late.csv", ("id,name\n" + "1,abc\n" * 40_000 + "2,北京市朝阳区\n").encode("gbk"))
        self.assertEqual(read_table(path)["name"].iloc[-1], "北京市朝阳区")

    def test_doubtful_values_stay_text(self):
        frame = read_table(write("odd.csv", "id;amount;day\n007;1.234;01/02/2024\n012;2.500;03/04/2024\n"))
        self.assertEqual(frame.iloc[0].tolist(), ["007", "1.234", "01/02/2024"])
        contains(" ".join(frame.attrs["notes"]), "id looks like codes", "two ways", "explicit format")
        self.assertEqual(read_table(WORK / "odd.csv", decimal=",")["amount"].tolist(), [1234, 2500])

    def test_workbook(self):
        sales, texts = read_table(WORK / "sales-en.csv"), ["=1+1", "{=A1}", "+86 10", "007", "https://example.com"]
        sheets = {
            "Totals": sales.groupby("region")[["revenue"]].sum(),
            "Data": sales,
            "文本": pd.DataFrame({"=x": texts}),
        }
        write_xlsx(WORK / "tidy.xlsx", sheets)
        cells = openpyxl.load_workbook(WORK / "tidy.xlsx")["文本"]["A"]
        self.assertEqual([(cell.value, cell.data_type) for cell in cells], [(text, "s") for text in ["=x", *texts]])
        contains(succeed(PROFILE, WORK / "tidy.xlsx"), "## Totals: 3 rows", "North,4130.5", "date: date", "## 文本")

    def test_headers_of_several_rows(self):
        names = ["地区", "2024 收入", "2024 成本", "2025 收入", "2025 成本"]
        body = "华东,1,2,3,4\n华南,5,6,7,8\n"
        for head in (
            "地区,2024,,2025,\n,收入,成本,收入,成本\n",
            "销售表\n单位：万元\n,2024,,2025,\n地区,收入,成本,收入,成本\n",
            "地区,2024,2024,2025,2025\n地区,收入,成本,收入,成本\n",
        ):
            frame = read_table(write("groups.csv", head + body))
            self.assertEqual((list(frame), frame["2025 成本"].tolist()), (names, [4, 8]), head)
        path = write("words.csv", "甲,,乙\n子,丑,寅\nx,y,z\n")
        self.assertEqual(len(read_table(path)), 2)
        contains(succeed(PROFILE, path, "--header", "1-2"), "Joined rows 1-2", "甲 子,甲 丑,乙 寅")

    def test_merged_header_of_three_rows(self):
        def prepare(_, sheet):
            for area, text in {
                "A1:F1": "销售表",
                "A2:A4": "地区",
                "B2:E2": "全年",
                "B3:C3": "上",
                "D3:E3": "下",
            }.items():
                sheet.merge_range(area, text)
            sheet.merge_range("F2:F4", "备注")
            sheet.write_row("B4", ["收入", "成本"] * 2)
            for row in "A5", "A6":
                sheet.write_row(row, ["华东", 1, 2, 3, 4, "无"])

        frame = read_table(small("merged.xlsx", {}, prepare))
        self.assertEqual(list(frame), ["地区", "全年 上 收入", "全年 上 成本", "全年 下 收入", "全年 下 成本", "备注"])
        self.assertEqual(frame["全年 下 成本"].sum(), 8)

    def untidy_orders(self):
        def prepare(book, sheet):
            sheet.write_datetime("A2", date(2025, 1, 5), book.add_format({"num_format": "yyyy-mm-dd"}))
            sheet.write_column("A3", ["2025/1/6", "2025年1月7日", "2025-01-08", "2025-01-09"])
            sheet.write_column("B2", ["华东", "华东 ", "\u3000华东", "华东\u00a0", "华南\u200b"])
            sheet.write_column("C2", [1.234, "1,340,000.5", "２０", 5, "-"])
            sheet.write_formula("D2", "=1/0", None, "#DIV/0!")

        total = '=SUMIFS(C2:C6,B2:B6,"华东",A2:A6,">="&DATE(2025,1,1))'
        cells = {"A1": "日期", "B1": "地区 ", "C1": "金额", "D1": "比率", "D3": (total, 1.234)}
        return patch(small("orders.xlsx", cells, prepare), {"xl/workbook.xml": [('name="S"', 'name="明细"')]})

    def test_every_cleaning_is_reported(self):
        contains(
            succeed(PROFILE, self.untidy_orders()),
            "地区: 4 cell(s) had stray spaces removed (B3:B6; such as '华东 ', '\\u3000华东', '华东\\xa0')",
            "SUMIFS, COUNTIF, lookups and pivot tables do not match",
            "of the header had stray spaces removed (B1",
            "日期: 4 cell(s) are dates stored as text (A3:A6",
            "金额: 2 cell(s) are numbers stored as text, which add up to 1340020.5 (C3:C4",
            "were read as missing (C6",
            "hold an error value (D2)",
            "sum 1340026.734",
        )
        notes = read_table(write("spaces.csv", "a,b\n x,1\ny,2\nz ,3\n")).attrs["notes"]
        contains(" ".join(notes), "a: 2 cell(s) had stray spaces removed (A2, A4")

    def test_struck_and_hidden_rows_are_reported(self):
        book = openpyxl.Workbook()
        sheet = book.active
        for row in [("order", "amount"), ("a", 1), ("b", 2), ("c", None), ("d", 4), ("e", 5)]:
            sheet.append(row)
        book.save(WORK / "cancelled.xlsx")
        self.assertNotIn("still in", succeed(PROFILE, WORK / "cancelled.xlsx"))
        for address in "A3", "B3", "B4", "B6", "A9":
            sheet[address].font = openpyxl.styles.Font(strike=True)
        sheet.row_dimensions[5].hidden = sheet.row_dimensions[8].hidden = True
        book.save(WORK / "cancelled.xlsx")
        contains(
            succeed(PROFILE, WORK / "cancelled.xlsx"),
            "Note: Row(s) 3, 6 of the file have cells that are struck through, and are still in.",
            "Note: Row(s) 5 of the file are hidden or filtered out, and are still in.",
            "sum 12",
        )

    def test_text_in_a_column_that_cannot_be_converted(self):
        cells = {
            "A1": "金额",
            "A2": "100",
            "A3": "200",
            "A4": "待定",
            "B1": "日期",
            "B2": "1 Feb 2025",
            "B3": "Mar 4, 2025",
        }
        frame = read_table(small("mixed.xlsx", cells))
        contains(" ".join(frame.attrs["notes"]), "stays text (A4;", "stored as text, and were left so (A2:A3;")
        self.assertEqual(frame["日期"][:2].tolist(), [pd.Timestamp("2025-02-01"), pd.Timestamp("2025-03-04")])
        self.assertEqual(read_table(WORK / "mixed.xlsx", header=0).shape, (4, 2))

    @unittest.skipUnless(shutil.which("soffice"), "LibreOffice is not installed")
    def test_after_the_example_formulas_agree_with_pandas(self):
        orders = read_table(self.untidy_orders())
        run_example("data-analysis", 1)
        total = openpyxl.load_workbook(EXAMPLE_OUT / "orders.xlsx", data_only=True)["明细"]["D3"].value
        self.assertAlmostEqual(total, orders.groupby("地区")["金额"].sum()["华东"])

    def test_example_of_an_analysis(self):
        write("sales.csv", (WORK / "sales-en.csv").read_bytes())
        run_example("data-analysis", 0)
        self.assertAlmostEqual(read_table(EXAMPLE_OUT / "sales.xlsx", sheet="Summary")["share"].sum(), 1)

    def test_bad_input(self):
        refuse("rows such as 2-3", PROFILE, "sales-en.csv", "--header", "3-1")
        refuse("no data", PROFILE, write("empty.csv", "\n,,\n"))
        refuse("not really a workbook", PROFILE, write("fake.xlsx", "a,b\n"))
        refuse("row 2, is not valid CSV", PROFILE, write("quote.csv", 'a,b\n"1,2\n3,4\n'))


class WebPage(unittest.TestCase):
    def test_sound_site(self):
        write("good/关于.html", '<meta charset="utf-8"><h1 id="团队">团队</h1>')
        write("good/a.css", "/* url(old.png) */ p { background: url('data:image/png;base64,AA') }")
        links = (
            '<a href="关于.html#团队">关于</a><a href="https://example.com">x</a><link rel=stylesheet href="a.css?v=1">'
        )
        write("good/index.html", '<meta charset="utf-8">' + links)
        contains(succeed(SITE, "good"), "3 file(s): 0 problem(s)")

    def test_faults(self):
        write("bad/a.css", '@import "https://example.com/f.css";\np { background: url(gone.png) }')
        page = '中文<link rel=stylesheet href=a.css><a href="no.html"></a><a href="#no"></a>\n<img src="/a.png" '
        write("bad/index.html", page + 'srcset="b.png 1x, c.png 2x"><script>fetch("//example.com/d")</script>')
        result = call(SITE, "bad/index.html")
        self.assertEqual(result.returncode, 1)
        contains(result.stdout, "a.css:2: missing file: gone.png", "broken link: no.html", "host: //example.com/d")
        contains(result.stdout, "9 problem(s)")
        refuse("no HTML file", SITE, "sales-en.csv")


def wav(name, declared, rate=8000):
    """One second of a square wave, whose header declares the given length."""
    fields = (b"RIFF", declared, b"WAVE", b"fmt ", 16, 1, 1, rate, rate * 2, 2, 16, b"data", declared)
    samples = (b"\0\x10" * 10 + b"\0\xf0" * 10) * (rate // 20)
    return write(name, struct.pack("<4sI4s4sIHHIIHH4sI", *fields) + samples)


class Podcast(unittest.TestCase):
    def test_join(self):
        parts = wav("开场.wav", 16000), wav("streamed.wav", 0xFFFFFFFF), wav("zero.wav", 0)
        contains(succeed(JOIN, *parts, "-o", WORK / "podcast.wav", "--pause", "0.5"), "0:04.0")
        with wave.open(str(WORK / "podcast.wav")) as joined:
            self.assertEqual((joined.getnframes(), len(joined.readframes(10**6))), (32000, 64000))

    def test_bad_input(self):
        refuse("24000 Hz", JOIN, wav("a.wav", 0), wav("b.wav", 0, rate=24000), "-o", "x.wav")
        refuse("not a WAV file", JOIN, write("c.wav", b"ID3\4"), "-o", "x.wav")


class SkillCreator(unittest.TestCase):
    def test_built_in_skills(self):
        files = sorted(SKILLS.glob("*/SKILL.md"))
        self.assertGreaterEqual(succeed(VALIDATE, *files).count("is valid"), 11)
        for file in files:
            description = file.read_text(encoding="utf-8").splitlines()[2]
            self.assertLessEqual(len(description.removeprefix("description: ")), 90, file)

    def test_bad_input(self):
        skill = "---\nname: {}\ndescription: {}\n---\n运行scripts/gone.py即可\n"
        refuse("lower-case", VALIDATE, write("x/SKILL.md", skill.format("X y", "写周报时使用")))
        refuse("scripts/gone.py", VALIDATE, write("x/SKILL.md", skill.format("x", "写周报时使用")))
        refuse("not valid YAML", VALIDATE, write("x/SKILL.md", skill.format("x", "Use when: asked")))

    def test_optional_keys(self):
        def skill(keys):
            return write("周报/SKILL.md", f"---\nname: 周报\ndescription: 写周报时使用\n{keys}\n---\n照做\n")

        succeed(VALIDATE, skill("required-secrets: [A, {name: B, optional: true}]\ndependencies: [report]"))
        succeed(VALIDATE, skill("parameters: [region, {name: weeks, type: integer, default: 4}]"))
        refuse("required-secrets", VALIDATE, skill("required-secrets: {A: value}"))
        refuse("other skills", VALIDATE, skill("dependencies: [pandas>=2]"))
        refuse("does not fit", VALIDATE, skill("parameters: [{name: weeks, type: integer, default: four}]"))
