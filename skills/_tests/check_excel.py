"""Edits workbooks, and reads them back with other libraries. LibreOffice is only started where results matter."""

import contextlib
import io
import os
import shutil
import unittest
import warnings
import zipfile
from datetime import date, datetime, time, timedelta
from unittest import mock

import numpy as np
import openpyxl
import pandas as pd
from chital_cli import InputError
from chital_soffice import convert
from chital_workbook import Formula, Workbook
from chital_xlsx import with_total, write_xlsx
from harness import WORK, call, changed_parts, contains, deliver, member, refuse, succeed, write
from skill_examples import EXAMPLE_OUT, run_example
from workbook_samples import DATA, NOTES, SUMMARY, find, patch, sales, small, with_pivot, with_shared_formulas

RECALCULATE = "excel/scripts/recalculate.py"
CHART, TABLE, EDITED = "xl/charts/chart1.xml", "xl/tables/table1.xml", WORK / "edited.xlsx"
needs_libreoffice = unittest.skipUnless(shutil.which("soffice"), "LibreOffice is not installed")


def without_libreoffice():
    return mock.patch.dict(os.environ, PATH="")


def save(book, path=EDITED, calculate=False):
    """Returns the warnings."""
    with contextlib.redirect_stderr(io.StringIO()), contextlib.nullcontext() if calculate else without_libreoffice():
        return " ".join(book.save(path))


def cells(path, sheet, area, results=False):
    return [cell.value for row in openpyxl.load_workbook(path, data_only=results)[sheet][area] for cell in row]


class Case(unittest.TestCase):
    def setUp(self):
        # openpyxl, which only reads here, warns of everything that it would drop.
        warnings.filterwarnings("ignore", module="openpyxl")

    def refused(self, cause, action, *arguments, **options):
        with self.assertRaises(InputError) as caught:
            action(*arguments, **options)
        contains(str(caught.exception), cause)

    def assert_unchanged(self, book):
        save(book)
        self.assertEqual(changed_parts(book.path, EDITED), [])


@needs_libreoffice
class Calculation(Case):
    def test_an_edit_leaves_every_other_part_as_it_was(self):
        source, target = sales("sales.xlsm"), WORK / "edited.xlsm"
        book = Workbook(source)
        book["明细"].set("C2", 2200)
        self.assertEqual(save(book, target, calculate=True), "")
        self.assertEqual(changed_parts(source, target), [CHART, SUMMARY, DATA])
        self.assertEqual(find(target, CHART, "//val//v"), ["2700", "1100"])
        # Within those parts, only the figures differ.
        for part, figures in (
            (SUMMARY, {2700: 1700, 3800: 2800}),
            (DATA, {2200: 1200, 220: 120.0}),
            (CHART, {2700: 1700}),
        ):
            text = member(target, part)
            for new, old in figures.items():
                text = text.replace(f"v>{new}<", f"v>{old}<")
            self.assertEqual(text.partition("?>")[2], member(source, part).partition("?>")[2])

    def test_example_of_an_edit(self):
        sales()
        contains(run_example("excel", 0), "['合计', 3710, None]", "['华南', 1960, 0.528", "now included in 汇总!B2")
        path = EXAMPLE_OUT / "sales.xlsx"
        self.assertEqual(cells(path, "明细", "A6:D6", results=True), [datetime(2025, 4, 1), "华南", 860, 86])
        self.assertEqual(find(path, "xl/charts/chart2.xml", "//ser//v"), ["金额", "华东", "华南", "1750", "1960"])
        deliver(path, "edited-workbook.xlsx")

    def test_example_of_a_new_workbook(self):
        self.assertEqual(run_example("excel", 1), "")
        path = EXAMPLE_OUT / "summary.xlsx"
        self.assertEqual(cells(path, "汇总", "B2:B4", results=True), [16417.5, 9600, 26017.5])
        sheet = openpyxl.load_workbook(path)["汇总"]
        self.assertEqual((sheet["C3"].value, sheet["C3"].number_format), ("=B3/B$4", "0.0%"))
        self.assertEqual(
            (sheet["B4"].number_format, sheet["B4"].font.b, sheet.auto_filter.ref), ("#,##0.00", True, "A1:C3")
        )

    def test_recalculating_a_file_from_another_library(self):
        book = openpyxl.Workbook()
        book.active.append(
            [4, "=A1*2", '=A1&"件"', "=A1>1", "=1/0", '=""', "=DATE(2025,1,2)", '=IFERROR(SUMM(A1),"x")']
        )
        book.active["A2"] = openpyxl.worksheet.formula.ArrayFormula("A2:B2", "=A1:B1*10")
        book.save(source := WORK / "bare.xlsx")
        result = call(RECALCULATE, source, EDITED)
        contains(result.stderr, "New #DIV/0! in 1 cell(s): Sheet!E1", "cannot calculate SUMM", "Sheet!H1")
        self.assertEqual(cells(EDITED, "Sheet", "B1:H1", results=True), [8, "4件", True, "#DIV/0!", None, 45659, None])
        self.assertEqual(cells(EDITED, "Sheet", "A2:B2", results=True), [40, 80])
        self.assertEqual(changed_parts(source, EDITED), [SUMMARY])

    def test_recalculating_mends_stale_results_and_only_those(self):
        source = small("stale.xlsx", {"A1": 3, "B1": ("=A1*2", 99), "C1": ("=1/A1", 0.33333333333333331)})
        contains(succeed(RECALCULATE, source), "2 formula(s), 1 saved result(s) changed")
        self.assertEqual(find(source, SUMMARY, "//v"), ["3", "6", "0.3333333333333333"])

    def test_a_change_that_no_edit_explains_is_reported(self):
        book = Workbook(small("stale.xlsx", {"A1": 3, "B1": ("=A1*2", 99), "A2": 1, "B2": ("=A2*2", 2)}))
        book["S"].set("A2", 5)
        contains(save(book, calculate=True), "results of S!B1 changed although")

    def test_text_that_excel_takes_for_a_number(self):
        formulas = {"B1": ("=A1+A4", 45297), "B2": ("=A2*1", 1200), "B3": ("=B2+A4", 1201), "B5": ("=A5*2", 6)}
        book = Workbook(small("text.xlsx", {"A1": "2024年1月5日", "A2": "¥1,200", "A4": 1, "A5": 3, **formulas}))
        book["S"].write("A4", [[2], ["three"]])
        contains(save(book, calculate=True), "S!B2 were kept", "New #VALUE! in 1 cell(s): S!B5")
        self.assertEqual(cells(EDITED, "S", "B1:B3", results=True), [45298, 1200, 1202])

    def test_functions_that_libreoffice_lacks(self):
        # No version of LibreOffice has these, so the test does not depend on which is installed.
        formulas = {"B1": ("=IFERROR(_xlfn.STOCKHISTORY(A1),0)", 50), "C1": ("=B1+A3", 51)}
        formulas |= {"B2": ("=_xlfn.STOCKHISTORY(A2)", 60), "C2": ("=IFERROR(B2,0)", 60)}
        book = Workbook(small("newer.xlsx", {"A1": "x", "A2": "y", "A3": 1, **formulas}))
        book["S"].write("A2", [["z"], [5]])
        messages = save(book, calculate=True)
        contains(messages, "cannot calculate STOCKHISTORY", "S!B1 were kept", "S!B2, S!C2", "INDEX/MATCH")
        self.assertEqual(cells(EDITED, "S", "B1:C2", results=True), [50, 55, None, None])

    def test_converting_a_file_that_does_not_open(self):
        self.refused("damaged", convert, write("broken.docx", "not a package"), WORK / "broken.pdf")
        with mock.patch("chital_soffice.TIME_LIMIT_SECONDS", 0.01):
            self.refused("did not finish", convert, sales(), WORK / "broken.pdf")
        self.assertFalse((WORK / "broken.pdf").exists())


class WithoutLibreOffice(Case):
    def test_stale_results_are_removed(self):
        book = Workbook(sales())
        book["Read me"].set("B2", 0.2)
        contains(save(book), "LibreOffice is missing", "4 formula(s) have no saved result", "明细!D2")
        self.assertEqual(cells(EDITED, "明细", "D2:D3", results=True), [None, None])
        self.assertEqual(changed_parts(book.path, EDITED), [DATA, NOTES])

    def test_the_script_leaves_the_file_alone(self):
        before = sales().read_bytes()
        with without_libreoffice():
            refuse("apt install libreoffice", RECALCULATE, "sales.xlsx")
        self.assertEqual((WORK / "sales.xlsx").read_bytes(), before)


class Cells(Case):
    def test_values(self):
        book = Workbook(small("values.xlsx", {}))
        texts = ["=1+1", "007", " 华东 ", "#N/A", "a\x01_x0041_"]
        others = [np.int64(3), 0.1, np.True_, pd.Timestamp("2025-03-01 08:30", tz="UTC"), 10**17, pd.NA, np.nan]
        book["S"].write("A1", [texts, others])
        save(book)
        sheet = Workbook(EDITED)["S"]
        self.assertEqual(sheet.get("A1:E1"), [texts])
        self.assertEqual({cell.data_type for cell in openpyxl.load_workbook(EDITED)["S"][1]}, {"s"})
        self.assertEqual(
            cells(EDITED, "S", "A2:G2"), [3, 0.1, True, datetime(2025, 3, 1, 8, 30), str(10**17), None, None]
        )

    def test_dates_and_times_in_a_new_workbook_are_not_text(self):
        row = [datetime(2025, 1, 2), time(9, 30), timedelta(hours=30)]
        frame = pd.DataFrame([row], columns=["日期", "上班", "工时"])
        with without_libreoffice(), contextlib.redirect_stderr(io.StringIO()):
            write_xlsx(EDITED, {"S": with_total(frame, "合计", ["工时"])})
        self.assertEqual(cells(EDITED, "S", "A2:C2"), row)
        self.assertEqual(openpyxl.load_workbook(EDITED)["S"]["C3"].number_format, "[h]:mm:ss")
        self.refused("must differ", write_xlsx, EDITED, {"1/2": frame, "1-2": frame})

    def test_dates_from_1904(self):
        book = Workbook(
            patch(small("mac.xlsx", {}), {"xl/workbook.xml": [("<workbookPr ", '<workbookPr date1904="1" ')]})
        )
        book["S"].set("A1", date(1904, 1, 11))
        save(book)
        self.assertEqual(find(EDITED, SUMMARY, "//v"), ["10"])

    def test_formulas_are_stored_as_excel_stores_them(self):
        book = Workbook(sales())
        book.add_sheet("2025 计划")
        book["汇总"].set_formula("H1:I2", "=ifs($A1=\"IFS(A1)\",LOG10(A$1),TRUE,'2025 计划'!B:B)")
        book["明细"].set_formula("D2", "=[@金额]*2")
        save(book)
        self.assertEqual(
            cells(EDITED, "汇总", "I2:I2"), ["=_xlfn.IFS($A2=\"IFS(A1)\",LOG10(B$1),TRUE,'2025 计划'!C:C)"]
        )
        self.assertEqual(cells(EDITED, "明细", "D2:D2"), ["=订单[[#This Row],[金额]]*2"])

    def test_formulas_that_excel_would_not_open(self):
        book = Workbook(sales())
        for formula, cause in {
            "=SUM(A1": "unbalanced",
            "=SUM(A1))": "unbalanced",
            "=SUM（A1）": "full-width",
            "=IF(A1;1;2)": "stray ;",
            '="a': 'stray "',
            "=A1+": "incomplete",
            "=ROUND(A1)": "too few",
            '=IFERROR(VLOOKUP(A1,B:C),"")': "VLOOKUP too few",
            "=IF(A1,1,2,3)": "IF too many",
            "=其他!A1": "the sheets are",
            "=UNIQUE(A1:A9)": "INDEX/MATCH",
        }.items():
            self.refused(cause, book["汇总"].write, "H1", [[1, Formula(formula)]])
        self.assert_unchanged(book)

    def test_shared_formulas_survive_the_loss_of_their_first_cell(self):
        book = Workbook(with_shared_formulas("shared.xlsx"))
        book["S"].set("B1", 0)
        book["S"].fill("B3:B4")
        save(book)
        self.assertEqual(cells(EDITED, "S", "B1:B4"), [0, "=A2*2", "=A3*2", "=A4*2"])
        self.assertNotIn("xl/calcChain.xml", zipfile.ZipFile(EDITED).namelist())
        self.assertNotIn("calcChain", member(EDITED, "xl/_rels/workbook.xml.rels"))

    def test_cells_that_cannot_be_written(self):
        def prepare(_, sheet):
            sheet.write_array_formula("A1:A2", "{=C1:C2}", None, 5)
            sheet.merge_range("A5:B5", "x")

        book = Workbook(small("guarded.xlsx", {}, prepare))
        self.refused("A1:A2 is one array formula", book["S"].set, "A2", 1)
        self.refused("array formula in A1:A2", book["S"].insert_rows, 2)
        self.refused("write to A5", book["S"].write, "A5", [[1, 2]])
        self.refused("not an address", book["S"].set, "A0", 1)
        self.refused("it has: 'S'", book.__getitem__, "T")
        self.assert_unchanged(book)

    def test_a_table_follows_its_header(self):
        book = Workbook(sales())
        self.refused("distinct texts", book["明细"].set, "C1", "地区")
        book["明细"].write("C1", [["净额", "税额", "备注"]])
        save(book)
        self.assertEqual(
            find(EDITED, TABLE, "//@ref | //tableColumn/@name"),
            ["A1:E5", "A1:E5", "日期", "地区", "净额", "税额", "备注"],
        )
        self.assertEqual(cells(EDITED, "明细", "D5:D5"), ["=订单[[#This Row],[净额]]*税率"])

    def test_formats(self):
        book = Workbook(sales())
        sheet = book["汇总"]
        sheet.format("B2", bold=True, fill="#FFF2CC", border="all", align="center", color="C00000")
        sheet.copy_format("B2", "H8:H9")
        sheet.set_width("B", 20)
        sheet.freeze("B2")
        self.refused("not a colour", sheet.format, "B2", fill="yellow")
        save(book)
        sheet = openpyxl.load_workbook(EDITED)["汇总"]
        for cell in sheet["B2"], sheet["H9"]:
            look = (
                cell.font.b,
                cell.fill.fgColor.rgb,
                cell.border.top.style,
                cell.alignment.horizontal,
                cell.number_format,
            )
            self.assertEqual(look, (True, "FFFFF2CC", "thin", "center", "#,##0.00"))
        self.assertEqual((sheet["B3"].font.b, sheet.freeze_panes), (False, "B2"))
        self.assertEqual([round(float(width)) for width in find(EDITED, SUMMARY, "//col/@width")], [13, 20, 13])


class RowsAndColumns(Case):
    def test_inserting_rows_moves_every_reference(self):
        book = Workbook(sales())
        book["明细"].insert_rows(3, count=2)
        book["汇总"].insert_rows(1)
        book["Read me"].insert_rows(1)
        save(book)
        for part, query, expected in [
            (SUMMARY, "//c[@r='B3' or @r='B5']/f", ["SUMIFS(明细!$C$2:$C$7,明细!$B$2:$B$7,A3)", "SUM(B3:B4)"]),
            (SUMMARY, "//sparkline/*", ["明细!C2:C7", "C4", "明细!C2:C7", "C3"]),
            (
                DATA,
                "//@sqref[not(parent::selection)] | //sqref | //formula1",
                ["C2:C7", "D2:D7", "B2:B7", "汇总!$A$3:$A$4", "D2:D7"],
            ),
            (DATA, "//c[@r='D4']/f", ["订单[[#This Row],[金额]]*税率"]),
            (NOTES, "//mergeCell/@ref | //hyperlink/@ref | //@location", ["A2:C2", "A4", "明细!C7"]),
            (TABLE, "//@ref", ["A1:D7", "A1:D7"]),
            (CHART, "//f", ["汇总!$B$2", "汇总!$A$3:$A$4", "汇总!$B$3:$B$4"]),
            ("xl/workbook.xml", "//definedName", ["汇总!$A$2:$J$41", "'Read me'!$B$3"]),
            ("xl/drawings/drawing1.xml", "//from/row", ["2", "6", "1"]),
            ("xl/comments1.xml", "//@ref", ["C5"]),
            ("xl/drawings/vmlDrawing1.vml", "//Row", ["4"]),
        ]:
            self.assertEqual(find(EDITED, part, query), expected, query)

    def test_deleting_rows(self):
        book = Workbook(sales())
        book["明细"].delete_rows([5, "2:3"])
        save(book)
        self.assertEqual(cells(EDITED, "明细", "C2:C3"), [500, None])
        self.assertEqual(cells(EDITED, "汇总", "B2:B2"), ["=SUMIFS(明细!$C$2:$C$2,明细!$B$2:$B$2,A2)"])
        self.assertEqual(cells(EDITED, "汇总", "B4:B4", results=True), [None])
        self.assertEqual(find(EDITED, DATA, "//cfRule/formula"), ["$C2>1000"])
        self.assertEqual(
            find(EDITED, "xl/comments1.xml", "//@ref") + find(EDITED, "xl/drawings/vmlDrawing1.vml", "//Row"), []
        )

    def test_columns_of_a_table(self):
        book = Workbook(sales())
        book["明细"].insert_columns("C")
        book["明细"].delete_columns("A")
        save(book)
        self.assertEqual(find(EDITED, TABLE, "//tableColumn/@name"), cells(EDITED, "明细", "A1:D1"))
        self.assertEqual(cells(EDITED, "明细", "A1:D1"), ["地区", "Column1", "金额", "税额"])
        self.assertEqual(cells(EDITED, "汇总", "B2:B2"), ["=SUMIFS(明细!$C$2:$C$5,明细!$A$2:$A$5,A2)"])

    def test_shared_formulas_move(self):
        book = Workbook(with_shared_formulas("shared.xlsx"))
        book["S"].insert_rows(2)
        save(book)
        self.assertEqual(cells(EDITED, "S", "B1:B4"), ["=A1*2", None, "=A3*2", "=A4*2"])
        self.assertEqual(cells(EDITED, "S", "B1:B4", results=True), [2, None, 4, 6])

    def test_what_cannot_move_is_refused_by_name(self):
        book = Workbook(sales())
        self.refused("the table 订单 needs its row 1", book["明细"].delete_rows, 1)
        self.refused("明细!D2 needs 订单[金额]", book["明细"].delete_columns, "C")
        self.refused("a chart of 汇总!$B$2:$B$3", book["汇总"].delete_columns, "B")
        self.assert_unchanged(book)
        for formula, cause in ('=INDIRECT("A5")', "as text, in INDIRECT"), ("=SUM(S:T!A5)", "several sheets"):
            book = Workbook(small("odd.xlsx", {"C1": (formula, 1)}, lambda book, _: book.add_worksheet("T")))
            self.refused(cause, book["S"].insert_rows, 2)

    def test_appending_to_a_table(self):
        book = Workbook(sales())
        self.refused("headed 销量", book["明细"].append, pd.DataFrame({"销量": [1]}))
        self.assertEqual(book["明细"].append(pd.DataFrame({"金额": [7, 8], "地区": ["华东", "华南"]})), "A6:D7")
        save(book)
        self.assertEqual(cells(EDITED, "明细", "A7:D7"), [None, "华南", 8, "=订单[[#This Row],[金额]]*税率"])
        self.assertEqual(openpyxl.load_workbook(EDITED)["明细"]["C7"].number_format, "#,##0.00")
        self.assertEqual(
            find(EDITED, TABLE, "//@ref") + find(EDITED, DATA, "//dataValidation/@sqref"), ["A1:D7", "A1:D7", "B2:B7"]
        )

    def test_appending_above_a_total(self):
        rows = {
            "A1": "月",
            "B1": "额",
            "C1": "累计",
            "A5": "合计",
            "B5": "=SUM(B2:B4)",
            "B6": "=SUM(B3:B4)",
            "A6": "小计",
            "A8": "注",
        }
        for row in 2, 3, 4:
            rows |= {f"A{row}": f"{row}月", f"B{row}": row, f"C{row}": f"=SUM(B$2:B{row})/SUM(B$2:B$4)"}
        book = Workbook(small("list.xlsx", rows, lambda _, sheet: sheet.autofilter("A1:C4")))
        book["S"].append([["5月", 5]])
        contains(save(book), "left out of S!B7")
        self.assertEqual(cells(EDITED, "S", "C4:C5"), ["=SUM(B$2:B4)/SUM(B$2:B$5)", "=SUM(B$2:B5)/SUM(B$2:B$5)"])
        self.assertEqual(cells(EDITED, "S", "B5:B7"), [5, "=SUM(B2:B5)", "=SUM(B3:B4)"])
        self.assertEqual(find(EDITED, SUMMARY, "//autoFilter/@ref"), ["A1:C5"])

    def test_appending_finds_the_end_of_the_list(self):
        def appended(rows, entry):
            def prepare(_, sheet):
                for index, row in enumerate(rows):
                    sheet.write_row(index, 0, row)

            sheet = Workbook(small("list.xlsx", {}, prepare))["S"]
            return sheet.append([entry]), sheet

        head = [["报表"], ["单位：元"], ["名称", 2024, 2025], ["甲", 1, 2], ["乙", 3, 4]]
        sums, entry = ["=SUM(B4:B5)", "=SUM(C4:C5)"], {"名称": "丙", 2024: 5, 2025: 6}
        for foot in [
            [["本月支出", *sums]],
            [[None, *sums]],
            [["Subtotal", *sums], ["Tax", None, "=C6*0.1"], ["Total", None, "=C6+C7"]],
            [["合计", *sums], ["应付", None, "=C6"], [], ["制表：张三", None, "审核：李四"]],
        ]:
            place, sheet = appended(head + foot, entry)
            self.assertEqual((place, sheet.get_formula("C7")), ("A6:C6", "=SUM(C4:C6)"), foot)
        for foot, expected in [
            ([["家数", "=COUNTA(A4:A5)"]], "A6:C6"),
            ([["Total expenses", 4, 6]], "A6:C6"),
            ([["合计（元）", 4, 6], ["注：未经审计"]], "A6:C6"),
            ([["Prepared by: Ann", None, "Date:"]], "A6:C6"),
            ([["小计", *sums], ["丁", 7, 8]], "A8:C8"),
            ([["Total Care Ltd", 7, 8], ["综合计划部", 7, 8]], "A8:C8"),
        ]:
            self.assertEqual(appended(head + foot, entry)[0], expected, foot)
        stacked = [*head, ["合计", *sums], [], ["编号", "姓名"], [1, "甲"], [2, "乙"]]
        self.assertEqual(appended(stacked, [3, "丙"])[0], "A11:B11")
        numbered = [["序号", "姓名"], *([f"=MAX(A$1:A{row})+1", "甲"] for row in (1, 2, 3))]
        self.assertEqual(appended(numbered, {"姓名": "乙"})[1].get_formula("A5"), "=MAX(A$1:A4)+1")

    def test_pivot_tables(self):
        book = Workbook(with_pivot(small("pivot.xlsx", {"A1": "k", "B1": "v", "A2": "a", "B2": 1, "A3": "b", "B3": 2})))
        self.refused("part of a pivot table", book["S"].set, "E2", 1)
        self.refused("pivot table in E1:F3", book["S"].insert_rows, 2)
        self.refused("pivotTable", book.copy_sheet, "S", "T")
        book["S"].set("H9", 1)
        self.assertEqual(save(book), "")
        book["S"].append([["c", 3]], after=3)
        book["S"].rename("源")
        contains(save(book), "pivot table", "old figures")
        self.assertEqual(
            find(EDITED, "xl/pivotCache/definition.xml", "//@refreshOnLoad | //@ref | //@sheet"), ["1", "A1:B4", "源"]
        )


class SheetsAndCharts(Case):
    def test_renaming(self):
        book = Workbook(sales())
        self.refused("already has", book["明细"].rename, "READ ME")
        self.refused("cannot name a sheet", book["明细"].rename, "1/2")
        book["明细"].rename("Q1's 明细")
        book["汇总"].rename("总表")
        save(book)
        self.assertEqual(find(EDITED, SUMMARY, "//sparkline/f")[0], "'Q1''s 明细'!C2:C5")
        self.assertEqual(
            find(EDITED, CHART, "//val//f") + find(EDITED, DATA, "//formula1"), ["总表!$B$2:$B$3", "总表!$A$2:$A$3"]
        )
        self.assertEqual(cells(EDITED, "总表", "B4:B4", results=True), [2800])

    def test_copying_and_adding(self):
        book = Workbook(sales())
        book.copy_sheet("汇总", "副本")
        book.copy_sheet("明细", "四月")
        book.add_sheet("目标", pd.DataFrame({"编号": ["007"], "两倍": Formula("=汇总!B{row}*2")}), index=0)
        save(book)
        result = openpyxl.load_workbook(EDITED)
        self.assertEqual(result.sheetnames, ["目标", "汇总", "明细", "Read me", "副本", "四月"])
        self.assertEqual((result.active.title, result["副本"].print_area), ("汇总", "'副本'!$A$1:$J$40"))
        self.assertEqual(find(EDITED, "xl/charts/chart2.xml", "//val//f"), ["副本!$B$2:$B$3"])
        self.assertEqual((list(result["四月"].tables), result["四月"]["C3"].comment.text), (["订单_2"], "含退货"))
        self.assertEqual(result["四月"]["D2"].value, "=订单_2[[#This Row],[金额]]*税率")
        self.assertEqual(cells(EDITED, "目标", "A2:B2"), ["007", "=汇总!B2*2"])
        self.assertFalse({SUMMARY, DATA, CHART, TABLE} & set(changed_parts(book.path, EDITED)))

    def test_pointing_a_chart_at_another_range(self):
        book = Workbook(sales())
        book["汇总"].charts[0].set_range(["明细!A1:A3", "明细!C1:D3"])
        save(book)
        self.assertEqual(find(EDITED, CHART, "//val//v | //tx//v"), ["金额", "1200", "800", "税额", "120", "80"])
        self.assertEqual(find(EDITED, CHART, "//ser/idx/@val | //ser[1]/cat//formatCode"), ["0", "yyyy/m/d", "1"])
        self.assertEqual(changed_parts(book.path, EDITED), [CHART])

    def test_a_first_chart_goes_where_the_schema_wants_it(self):
        book = Workbook(sales())
        self.refused("one of: column", book["明细"].add_chart, "radar", "B1:C5", "F2")
        book["明细"].add_chart("bar", "B1:D5", "F2:L16", title="订单", stacked=True)
        save(book)
        self.assertRegex(member(EDITED, DATA), "<pageMargins [^>]*><drawing [^>]*><legacyDrawing [^>]*><tableParts")
        self.assertEqual(repr(Workbook(EDITED)["明细"].charts[0].series[1].values), "'明细!$D$2:$D$5'")


class BadFiles(Case):
    def test_damaged_locked_and_huge(self):
        whole = sales().read_bytes()
        encrypted = b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le")
        self.refused("damaged", Workbook, write("cut.xlsx", whole[:2000]))
        self.refused("password", Workbook, write("secret.xlsx", encrypted))
        self.refused("convert a copy", Workbook, write("old.xls", encrypted))
        broken = patch(write("broken.xlsx", whole), {DATA: [("</sheetData>", "")]})
        before = broken.read_bytes()
        refuse("sheet2.xml is not valid XML", RECALCULATE, broken)
        self.assertEqual(broken.read_bytes(), before)
        with mock.patch("chital_workbook.package.MAX_PARSED_BYTES", 3000):
            self.refused("too large", lambda: Workbook(WORK / "sales.xlsx")["明细"].set("A2", 1))

    def test_targets_that_must_not_be_written(self):
        self.refused("must end in .xlsm", Workbook(sales("sales.xlsm")).save, EDITED)
        book = Workbook(small("open.xlsx", {"A1": 1}))
        lock = write("~$open.xlsx", "")
        self.refused("is open in", book.save)
        lock.unlink()
        book.path.chmod(0o444)
        self.refused("read-only", book.save)

    def test_protection(self):
        def prepare(book, sheet):
            sheet.write("B1", 1, book.add_format({"locked": False}))
            sheet.protect("secret")

        path = small("protected.xlsx", {"A1": 1}, prepare)
        sheet = Workbook(path)["S"]
        sheet.set("B1", 2)
        self.refused("S!A1 is locked", sheet.set, "A1", 2)
        self.refused("is protected", sheet.insert_rows, 1)
        book = Workbook(path, ignore_protection=True)
        book["S"].set("A1", 2)
        save(book)
        self.assertEqual(find(EDITED, SUMMARY, "//c[@r='A1']/v | //sheetProtection/@sheet"), ["2", "1"])
