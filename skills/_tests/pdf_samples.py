"""Builds the PDF files that check_pdf.py edits."""

import io

import typst
from chital_pdf.objects import convert, form_xobject, text
from chital_theme import FONT, font_file
from harness import WORK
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


def altered(source, name, change):
    writer = PdfWriter(clone_from=source)
    change(writer)
    writer.write(WORK / name)
    return WORK / name
