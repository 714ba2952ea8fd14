"""Builds the PDF files that check_pdf.py edits."""

import io

import typst
from chital_pdf.objects import convert, form_xobject, text
from chital_theme import FONT, font_file
from harness import WORK, write
from pypdf import PdfWriter

PAPER = """
= 申请表 <top>
单位名称：#"_" 联系电话：

申请人应在收到通知后30日内提交书面材料，包括2030年之前的各项许可、证明以及其他与本次申请有关的文件，逾期不予受理。

#link(<annex>)[见附件]
#pagebreak()
= 附件 <annex>
书面材料清单 Appendix
""".replace('"_"', '"' + "_" * 30 + '"')
LABELS = ["名称", "邮编", "说明", "同意", "规模", "城市", "行业"]


def typeset(body):
    source = f'#set page(width: 420pt, height: 420pt, margin: 40pt)\n#set text(font: "{FONT}", lang: "zh")\n{body}'
    return typst.compile(source.encode(), font_paths=[str(font_file().parent)], ignore_system_fonts=True)


def paper():
    (WORK / "paper.pdf").write_bytes(typeset(PAPER))
    return WORK / "paper.pdf"


def form():
    labels = "".join(f"#place(dy: {row * 45 + 5}pt)[{label}]\n" for row, label in enumerate(LABELS))
    writer = PdfWriter(clone_from=io.BytesIO(typeset(labels)))

    def add(**entries):
        return writer._add_object(convert(entries))

    def widget(row, left=90, width=160, height=20, **entries):
        box = [left, 380 - row * 45 - height, left + width, 380 - row * 45]
        return add(Type="Annot", Subtype="Widget", Rect=box, F=4, MK={"BC": [0.5]}, **entries)

    def states(name):
        drawings = {name: "0 0 20 20 re S 5 5 10 10 re f", "Off": "0 0 20 20 re S"}
        return {
            "N": {key: writer._add_object(form_xobject(code, [0, 0, 20, 20], {})) for key, code in drawings.items()}
        }

    radio = add(FT="Btn", T=text("size"), Ff=1 << 15)
    buttons = [
        widget(4, left, 20, Parent=radio, AS="Off", AP=states(name)) for left, name in [(90, "大型"), (130, "小型")]
    ]
    radio.get_object()[convert("Kids")] = convert(buttons)
    fields = [
        widget(0, FT="Tx", T=text("name")),
        widget(1, FT="Tx", T=text("code"), Ff=1 << 24, MaxLen=6),
        widget(2, height=40, FT="Tx", T=text("notes"), Ff=1 << 12),
        widget(3, width=20, FT="Btn", T=text("agree")),
        widget(5, FT="Ch", T=text("city"), Ff=1 << 17, Opt=[[text("BJ"), text("北京")], [text("SH"), text("上海")]]),
        widget(6, height=44, FT="Ch", T=text("trade"), Ff=1 << 21, Opt=[text("制造"), text("软件"), text("零售")]),
        widget(0, left=300, width=80, FT="Tx", T=text("serial"), Ff=1, V=text("No. 7")),
    ]
    writer.pages[0][convert("Annots")] = convert(fields + buttons)
    settings = {"Fields": [*fields, radio], "DA": text("/Helv 0 Tf 0 g"), "NeedAppearances": True}
    writer.root_object[convert("AcroForm")] = convert(settings)
    writer.write(WORK / "form.pdf")
    return WORK / "form.pdf"


def with_gbk_names():
    """A font called 宋体 and a box whose state is 是, both in GBK, and a hidden layer."""
    font, state = b"/#CB#CE#CC#E5", b"/#CA#C7"
    content = b"BT %s 12 Tf 50 250 Td (Shown) Tj /OC /Layer BDC 0 -50 Td (Hidden) Tj EMC ET" % font
    resources = b"<</Properties<</Layer 9 0 R>>/Font<<%s 4 0 R>>>>" % font
    objects = [
        b"<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[6 0 R]>>/OCProperties<</OCGs[9 0 R]/D<</OFF[9 0 R]>>>>>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 300]/Annots[6 0 R]/Contents 5 0 R/Resources%s>>" % resources,
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        b"<</Length %d>>stream\n%s\nendstream" % (len(content), content),
        b"<</Type/Annot/Subtype/Widget/FT/Btn/T(agree)/F 4/Rect[10 10 30 30]/AS/Off/AP<</N 7 0 R>>>>",
        b"<<%s 8 0 R>>" % state,
        b"<</Subtype/Form/BBox[0 0 20 20]/Length 14>>stream\n0 0 20 20 re f\nendstream",
        b"<</Type/OCG/Name(Answers)>>",
    ]
    data, index = b"%PDF-1.5\n", b"xref\n0 10\n0000000000 65535 f \n"
    for number, item in enumerate(objects, 1):
        index += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%s\nendobj\n" % (number, item)
    return write("gbk.pdf", data + index + b"trailer<</Root 1 0 R/Size 10>>\nstartxref\n%d\n%%%%EOF" % len(data))


def altered(source, name, change):
    writer = PdfWriter(clone_from=source)
    change(writer)
    writer.write(WORK / name)
    return WORK / name
