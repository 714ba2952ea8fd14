"""Fills, annotates and rearranges PDF files, and checks the results with other readers. Start it with run.sh."""

import io
import re
import subprocess
import unittest
from contextlib import redirect_stderr

import pdf_samples as samples
import pypdfium2
from chital_cli import InputError
from chital_pdf import Pdf, merge
from chital_pdf.objects import convert, text
from harness import WORK, contains, deliver, refuse, write
from pdf_samples import altered
from PIL import Image, ImageChops
from pypdf import PdfReader
from pypdf.constants import UserAccessPermissions
from skill_examples import EXAMPLE_OUT, run_examples

FORM, PAPER, RESULT = samples.form(), samples.paper(), WORK / "result.pdf"
PAGES = "pdf/scripts/pages.py"


def poppler(program, *arguments):
    """Poppler complains of anything that is malformed."""
    result = subprocess.run([program, *arguments], capture_output=True, check=True)
    assert not result.stderr, result.stderr
    return result.stdout


def shown_text(path, *options):
    return poppler("pdftotext", *options, path, "-").decode()


def picture(path):
    """The first page, at one pixel for each point."""
    return Image.open(io.BytesIO(poppler("pdftoppm", "-r", "72", "-l", "1", "-cropbox", path)))


def word_box(path, word):
    found = re.search(
        rf'xMin="(.*?)" yMin="(.*?)" xMax="(.*?)" yMax="(.*?)">{word}<', shown_text(path, "-bbox", "-cropbox")
    )
    return [float(value) for value in found.groups()]


def values(path):
    return {name: field.get("/V") for name, field in PdfReader(path, strict=True).get_fields().items()}


def link_targets(reader):
    links = [
        (number, item.get_object()) for number, page in enumerate(reader.pages) for item in page.get("/Annots", [])
    ]
    return [
        (number, reader.get_page_number(link["/Dest"][0].get_object())) for number, link in links if "/Dest" in link
    ]


class Examples(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.output, warnings = run_examples("pdf")
        assert not warnings, warnings

    def test_form(self):
        result = EXAMPLE_OUT / "form-filled.pdf"
        contains(
            self.output, '"name": "code", "page": 1, "type": "comb", "labels": {"left": "邮编"}', '["北京", "上海"]'
        )
        expected = {"name": "示例科技有限公司", "code": "100080", "agree": "/Yes", "size": "/小型", "city": "SH"}
        self.assertEqual(values(result), values(FORM) | expected)
        contains(shown_text(result, "-layout"), "示例科技有限公司", "100080", "上海", "No. 7")
        self.assertRegex(poppler("pdffonts", result).decode(), r"Regular +CID Type 0C +Identity-H +yes yes yes")
        self.assertLess(result.stat().st_size - FORM.stat().st_size, 20_000)
        page = picture(result).convert("L")
        self.assertEqual([page.getpixel((x, 230)) for x in (100, 140)], [255, 0])
        self.assertLess(page.crop((93, 43, 180, 57)).getextrema()[0], 100)
        deliver(result)

    def test_edits_are_appended_and_touch_nothing_else(self):
        for source, name in [(FORM, "form-filled"), (PAPER, "paper-filled"), (PAPER, "paper-reviewed")]:
            self.assertTrue((EXAMPLE_OUT / f"{name}.pdf").read_bytes().startswith(source.read_bytes()))
        added = (EXAMPLE_OUT / "paper-reviewed.pdf").read_bytes()[PAPER.stat().st_size :]
        reader = PdfReader(PAPER)
        rewritten = {
            int(number) for number in re.findall(rb"(\d+) 0 obj", added) if int(number) < reader.trailer["/Size"]
        }
        self.assertEqual(rewritten, {page.indirect_reference.idnum for page in reader.pages})

    def test_writing_and_annotations(self):
        contains(shown_text(EXAMPLE_OUT / "paper-filled.pdf"), "示例科技有限公司", "因业务需要，申请变更经营范围。")
        annotations = [item.get_object() for item in PdfReader(EXAMPLE_OUT / "paper-reviewed.pdf").pages[0]["/Annots"]]
        self.assertEqual(
            [item["/Subtype"] for item in annotations], ["/Link", "/Highlight", "/Underline", "/StrikeOut", "/Text"]
        )
        self.assertEqual((annotations[1]["/Contents"], annotations[1]["/T"]), ("期限是否过短？", "法务"))
        self.assertTrue(all("/AP" in item for item in annotations[1:]))

    def test_pages(self):
        whole, some = PdfReader(WORK / "all.pdf"), PdfReader(WORK / "some.pdf")
        self.assertEqual(
            [item.title for item in [*whole.outline[:2], *whole.outline[2]]], ["form", "paper", "申请表", "附件"]
        )
        self.assertEqual((link_targets(whole), link_targets(some)), ([(1, 2)], [(2, 0)]))
        self.assertEqual(values(WORK / "parts/all-1.pdf"), values(FORM))
        self.assertEqual(len(PdfReader(WORK / "parts/all-2-.pdf").pages), 2)
        self.assertEqual([page.rotation for page in PdfReader(WORK / "turned.pdf").pages], [0, 90, 0])


class Forms(unittest.TestCase):
    def test_wrapping_lists_and_flattening(self):
        pdf, notes = Pdf(FORM), "/本公司成立于2015年，主要从事软件开发 (and related services)，现申请变更经营范围。" * 2
        pdf.fill({"notes": notes, "trade": ["软件", "零售"], "agree": True})
        pdf.save(RESULT)
        self.assertEqual((values(RESULT)["notes"], values(RESULT)["trade"]), (notes, ["软件", "零售"]))
        before = picture(RESULT)
        pdf.flatten()
        pdf.save(RESULT)
        self.assertIsNone(PdfReader(RESULT).get_fields())
        contains(shown_text(RESULT, "-x", "90", "-y", "130", "-W", "160", "-H", "40"), notes)
        self.assertIsNone(ImageChops.difference(before, picture(RESULT)).getbbox())

    def test_a_refused_value_changes_nothing(self):
        pdf = Pdf(FORM)
        for cause, wrong in [
            ("closest names are .'name'", {"nmae": "x"}),
            ("at most 6", {"code": "1234567"}),
            ("北京", {"city": "天津"}),
            ("read-only", {"serial": "8"}),
            ("does not fit", {"name": "长" * 200}),
            ("U.1F600", {"name": "😀"}),
        ]:
            with self.assertRaisesRegex(InputError, cause):
                pdf.fill({"agree": True} | wrong)
        pdf.save(RESULT)
        self.assertEqual(RESULT.read_bytes(), FORM.read_bytes())

    def test_an_encrypted_form_stays_encrypted(self):
        allowed = UserAccessPermissions.FILL_FORM_FIELDS
        locked = altered(
            FORM,
            "locked.pdf",
            lambda writer: writer.encrypt("", "owner", permissions_flag=allowed, algorithm="AES-128"),
        )
        pdf = Pdf(locked)
        pdf.fill({"name": "示例"})
        with self.assertRaisesRegex(InputError, "locked against annotating"):
            pdf.highlight("名称")
        pdf.save(RESULT)
        self.assertEqual((PdfReader(RESULT).is_encrypted, values(RESULT)["name"]), (True, "示例"))
        contains(shown_text(RESULT), "示例")

    def test_names_in_gbk_and_hidden_layers_survive(self):
        pdf = Pdf(samples.with_gbk_names())
        pdf.fill({"agree": "是"})
        pdf.highlight("Shown")
        pdf.save(RESULT)
        merge([RESULT, RESULT], merged := WORK / "merged.pdf")
        for path, copies in (RESULT, 1), (merged, 2):
            self.assertEqual(shown_text(path).split(), ["Shown"] * copies)
            # Poppler does not draw a box whose states are an object of their own.
            with pypdfium2.PdfDocument(path) as document:
                document.init_forms()
                self.assertEqual(document[0].render().to_pil().getpixel((20, 280)), (0, 0, 0))
            self.assertEqual(Pdf(path).fields()[0]["value"], "是")

    def test_a_signature_is_mentioned(self):
        def sign(writer):
            signature = {"FT": "Sig", "T": text("seal"), "V": {"ByteRange": [0, 1, 2, 3]}}
            writer.root_object["/AcroForm"]["/Fields"].append(convert(signature))

        pdf = Pdf(altered(FORM, "signed.pdf", sign))
        with redirect_stderr(io.StringIO()) as warnings:
            pdf.highlight("名称")
            pdf.rotate(90)
        contains(warnings.getvalue(), "changed since the signing", "rearranging pages makes the signature invalid")

    def test_merged_forms_keep_their_own_values(self):
        pdf = Pdf(FORM)
        pdf.fill({"city": "上海", "size": "小型"})
        pdf.save(RESULT)
        merge([RESULT, FORM], RESULT)
        found = values(RESULT)
        self.assertEqual([found[name] for name in ("city", "city_2", "size", "size_2")], ["SH", None, "/小型", None])


class Places(unittest.TestCase):
    def test_rotated_and_cropped_pages(self):
        for angle in (0, 90, 180, 270):
            crop = {"Rotate": angle, "CropBox": [20, 30, 400, 410]}
            source = altered(PAPER, "cropped.pdf", lambda writer, crop=crop: writer.pages[0].update(convert(crop)))
            pdf = Pdf(source)
            pdf.highlight("申请表")
            pdf.save(RESULT)
            painted = ImageChops.difference(picture(source), picture(RESULT)).getbbox()
            for edge, expected in zip(painted, word_box(source, "申请表")):
                self.assertAlmostEqual(edge, expected, delta=5)
        pdf.write("Here", page=1, at=(200, 50), size=10)
        pdf.save(RESULT)
        left, top, right, bottom = word_box(RESULT, "Here")
        self.assertEqual([round(value) for value in (left, top, bottom, right - left > 15)], [200, 50, 60, 1])

    def test_finding_passages(self):
        pdf = Pdf(PAPER)
        with self.assertRaisesRegex(InputError, r"(?s)2 time.*page 1: .*«书面材料».*page 2"):
            pdf.highlight("书面材料")
        with self.assertRaisesRegex(InputError, "closest.*page 1.*逾期不予受理"):
            pdf.highlight("逾期不再受理")
        pdf.highlight("30")
        pdf.highlight("包括2030年之前的各项许可、证明以及其他与本次申请有关的文件")
        pdf.save(RESULT)
        self.assertEqual(
            [len(item.get_object()["/QuadPoints"]) for item in PdfReader(RESULT).pages[0]["/Annots"][1:]], [8, 16]
        )

    def test_links_stay_within_their_own_file_and_left_out_pages_are_gone(self):
        merge([PAPER, PAPER, (PAPER, "1")], RESULT)
        reader = PdfReader(RESULT)
        self.assertEqual(link_targets(reader), [(0, 1), (2, 3)])
        self.assertEqual([reader.get_destination_page_number(item) for item in reader.outline], [0, 1, 2, 3, 4])
        self.assertEqual(len(re.findall(rb"/Type /Page\b", RESULT.read_bytes())), 5)


class BadFiles(unittest.TestCase):
    def test_damaged_locked_huge_and_xfa(self):
        huge = write("huge.pdf", b"")
        with huge.open("wb") as file:
            file.truncate(600_000_000)
        xfa = convert({"AcroForm": {"Fields": [], "XFA": []}})
        for cause, path in [
            ("damaged", write("cut.pdf", PAPER.read_bytes()[:3000])),
            ("damaged", write("empty.pdf", b"")),
            ("needs a password", altered(PAPER, "secret.pdf", lambda writer: writer.encrypt("secret"))),
            ("500 MB", huge),
            ("XFA form", altered(PAPER, "xfa.pdf", lambda writer: writer.root_object.update(xfa))),
        ]:
            with self.assertRaisesRegex(InputError, cause):
                Pdf(path).fields()
        self.assertEqual(Pdf(WORK / "secret.pdf", password="secret").fields(), [])

    def test_a_failed_merge_harms_nothing(self):
        before = FORM.read_bytes()
        refuse("exists already", PAGES, "merge", FORM, PAPER)
        with self.assertRaisesRegex(InputError, "no page 9"):
            merge([FORM, (PAPER, "1-9")], FORM)
        self.assertEqual(FORM.read_bytes(), before)
