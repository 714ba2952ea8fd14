"""Company decks for the tests, each made in a different way."""

import io
import re
import zipfile

import pptx
from harness import WORK
from PIL import Image, ImageDraw
from pptx.chart.data import CategoryChartData
from pptx.dml.color import RGBColor
from pptx.enum.chart import XL_CHART_TYPE
from pptx.opc.constants import RELATIONSHIP_TYPE
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls
from pptx.util import Pt

NAMESPACES = nsdecls("a", "p", "r")
LOGO = (850, 22, 80, 40)
BAKED_BAND_TOP = 470


def points(*lengths):
    return [Pt(length) for length in lengths]


def picture(colour, size=(200, 100)):
    image, data = Image.new("RGB", size, colour), io.BytesIO()
    ImageDraw.Draw(image).ellipse((20, 20, 80, 80), "white")
    image.save(data, "PNG")
    data.seek(0)
    return data


def rewrite(source, target, changes):
    with zipfile.ZipFile(source) as old:
        parts = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(target, "w") as new:
        for name, data in parts.items():
            new.writestr(name, changes[name](data) if name in changes else data)
    return target


def set_theme(deck, latin, east_asian, **colours):
    part = deck.slide_master.part.part_related_by(RELATIONSHIP_TYPE.THEME)
    xml = part.blob.decode().replace('<a:latin typeface="Calibri"/>', f'<a:latin typeface="{latin}"/>')
    xml = xml.replace('<a:ea typeface=""/>', f'<a:ea typeface="{east_asian}"/>')
    for name, value in colours.items():
        xml = re.sub(
            f"<a:{name}>.*?</a:{name}>", f'<a:{name}><a:srgbClr val="{value}"/></a:{name}>', xml, flags=re.DOTALL
        )
    part._blob = xml.encode()


def rectangle(page, box, fill):
    left, top, width, height = points(*box)
    page.shapes._spTree.insert(
        2,
        parse_xml(
            f'<p:sp {NAMESPACES}><p:nvSpPr><p:cNvPr id="{len(page.shapes) + 90}" name="Band"/><p:cNvSpPr/><p:nvPr/>'
            f'</p:nvSpPr><p:spPr><a:xfrm><a:off x="{left}" y="{top}"/><a:ext cx="{width}" cy="{height}"/></a:xfrm>'
            f'<a:prstGeom prst="rect"><a:avLst/></a:prstGeom>{fill}</p:spPr></p:sp>'
        ),
    )


def solid(colour):
    return f'<a:solidFill><a:{"schemeClr" if colour[0].islower() else "srgbClr"} val="{colour}"/></a:solidFill>'


def move(shape, *box):
    shape.left, shape.top, shape.width, shape.height = points(*box)


def style(shape, size, colour, align="l"):
    shape.element.xpath(".//a:lstStyle")[0][:] = [
        parse_xml(
            f'<a:lvl1pPr {NAMESPACES} marL="0" indent="0" algn="{align}"><a:buNone/>'
            f'<a:defRPr sz="{size}00">{solid(colour)}</a:defRPr></a:lvl1pPr>'
        )
    ]


def widescreen(names):
    """Keeps the layouts of python-pptx's template that `names` has a new name for."""
    deck = pptx.Presentation()
    deck.slide_width, deck.slide_height = points(960, 540)
    for layout in list(deck.slide_layouts):
        if layout.name not in names:
            deck.slide_layouts.remove(layout)
        layout.name = names.get(layout.name, "")
    master = deck.slide_master
    boxes = (48, 20, 864, 60), (48, 104, 864, 390), (560, 508, 160, 24), (48, 508, 400, 24), (820, 508, 92, 24)
    for shape, box in zip(master.placeholders, boxes, strict=True):
        move(shape, *box)
    title = master.element.xpath("//p:titleStyle/a:lvl1pPr")[0]
    title.set("algn", "l")
    title.find("{*}defRPr").attrib.update({"sz": "2800", "b": "1"})
    for run, size in zip(master.element.xpath("//p:bodyStyle//a:defRPr"), [22, 18] + [16] * 7, strict=True):
        run.set("sz", f"{size}00")
    master.placeholders[3].element.xpath(".//a:lvl1pPr")[0].set("algn", "l")
    return deck


def text_box(slide, box, text, size, colour, bold=False):
    shape = slide.shapes.add_textbox(*points(*box))
    shape.text_frame.word_wrap = True
    run = shape.text_frame.paragraphs[0].add_run()
    run.text, run.font.size, run.font.bold, run.font.name = text, Pt(size), bold, "Arial"
    run.font.color.rgb = RGBColor.from_string(colour)
    return shape


def last_quarter():
    """Red, with Chinese layout names, a logo inside the title's box, sections, and last quarter's slides."""
    names = {"Title Slide": "标题幻灯片", "Title and Content": "标题和内容", "Section Header": "节标题"}
    deck = widescreen({**names, "Two Content": "两栏内容", "Comparison": "比较", "Title Only": "仅标题"})
    accents = {"accent1": "B5121B", "accent2": "E3A11C", "accent3": "4A5560", "accent4": "2F7F86"}
    set_theme(deck, "Arial", "微软雅黑", dk1="262626", lt2="F7F1EE", **accents)
    master, (cover, content, section, two, comparison, title_only) = deck.slide_master, deck.slide_layouts
    rectangle(master, (0, 30, 14, 40), solid("accent1"))
    rectangle(master, (55, 86, 850, 1.5), solid("accent1"))
    relation = master.part.get_or_add_image_part(picture("#B5121B"))[1]
    master.shapes._spTree.add_pic(80, "Logo", "", relation, *points(*LOGO))
    for layout, band in (cover, (0, 0, 960, 340)), (section, (0, 170, 960, 130)):
        layout.element.set("showMasterSp", "0")
        rectangle(layout, band, solid("accent1"))
        move(layout.placeholders[0], 80, 185, 800, 100)
        style(layout.placeholders[0], 40, "bg1")
        move(layout.placeholders[1], 80, band[1] + band[3] + 24, 800, 90)
        style(layout.placeholders[1], 20, "tx1")
        layout.placeholders[1].element.xpath(".//a:bodyPr")[0].set("anchor", "t")
    for shape, left in zip(list(two.placeholders)[1:3], (48, 492), strict=True):
        move(shape, left, 104, 420, 390)
        shape.element.xpath(".//a:lstStyle")[0].clear()
    boxes = (48, 104, 420, 40), (48, 150, 420, 344), (492, 104, 420, 40), (492, 150, 420, 344)
    for shape, box in zip(list(comparison.placeholders)[1:5], boxes, strict=True):
        move(shape, *box)

    slides = [deck.slides.add_slide(layout) for layout in (cover, content, title_only, title_only, title_only)]
    titles = "2024年第二季度经营回顾", "二季度收入增长 12%", "各区域收入", "季度收入走势", "新开门店"
    for slide, title in zip(slides, titles, strict=True):
        slide.shapes.title.text = title
    slides[0].placeholders[1].text = "经营分析部 · 2024年7月"
    body = slides[1].placeholders[1].text_frame
    for text in "Q", "2 收入 ", "3,860", " 万元，高于 Q1":
        run = body.paragraphs[0].add_run()
        run.text = text
        if text == "3,860":
            run.font.bold, run.font.color.rgb = True, RGBColor.from_string("B5121B")
    for text, level in ("完成率 112%，旧口径", 0), ("华东贡献 41%", 1):
        paragraph = body.add_paragraph()
        paragraph.text, paragraph.level = text, level
    slides[1].notes_slide.notes_text_frame.text = "Q2 的旧备注"
    add_table(slides[2])
    data = CategoryChartData("#,##0")
    data.categories = "Q4", "Q1", "Q2"
    data.add_series("旧收入", (3200, 3450, 3860))
    chart = slides[3].shapes.add_chart(XL_CHART_TYPE.COLUMN_CLUSTERED, *points(55, 110, 850, 380), data).chart
    chart.value_axis.maximum_scale, chart.plots[0].gap_width = 4000, 77
    for item, colour in (chart.series[0], "4A5560"), (chart.series[0].points[2], "B5121B"):
        item.format.fill.solid()
        item.format.fill.fore_color.rgb = RGBColor.from_string(colour)
    photo = slides[4].shapes.add_picture(picture("teal", (400, 200)), *points(180, 140, 600, 300))
    photo.click_action.target_slide = slides[3]
    for slide in slides[1:]:
        slide.shapes.clone_placeholder(slide.slide_layout.placeholders.get(idx=11))
        slide.placeholders[11].text = "示例集团 · 内部资料"
    members = "".join(f'<s:sldId id="{slide.slide_id}"/>' for slide in slides)
    deck.element.append(
        parse_xml(
            f'<p:extLst {NAMESPACES}><p:ext uri="{{521415D9-36F7-43E2-AB2F-B90AF26B5E84}}"><s:sectionLst xmlns:s='
            '"http://schemas.microsoft.com/office/powerpoint/2010/main"><s:section name="旧章节" '
            f'id="{{0A1B2C3D-0000-4000-8000-000000000001}}"><s:sldIdLst>{members}</s:sldIdLst></s:section>'
            "</s:sectionLst></p:ext></p:extLst>"
        )
    )
    deck.core_properties.title, deck.core_properties.subject = titles[0], "旧主题"
    path = WORK / "last-quarter.pptx"
    deck.save(path)
    # Other programs write XML differently from python-pptx, and name parts in any order.
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith((".xml", ".rels"))]
    return rewrite(path, path, dict.fromkeys(names, lambda data: data.replace(b"?>\n", b"?>\r\n", 1) + b"\r\n"))


def add_table(slide):
    rows = ("区域", "收入", "同比"), ("华东", "1,580", "+9%"), ("华南", "1,290", "+4%"), ("西部", "990", "+7%")
    rows += (("合计", "3,860", "+12%"),)
    table = slide.shapes.add_table(5, 3, *points(55, 120, 850, 250)).table
    for row, values, fill in zip(table.rows, rows, ("4A5560", "FFFFFF", "F7F1EE", "FFFFFF", "F6DFA8"), strict=True):
        for cell, value in zip(row.cells, values, strict=True):
            cell.text = value
            cell.fill.solid()
            cell.fill.fore_color.rgb = RGBColor.from_string(fill)


def dark_template():
    """A dark 4:3 POTX with a band down one side, and no layout for sections or columns."""
    deck = pptx.Presentation()
    for layout in list(deck.slide_layouts)[2:]:
        deck.slide_layouts.remove(layout)
    set_theme(deck, "Georgia", "SimSun", dk1="0E1B2C", accent1="16263B", accent2="3CC8B4", accent3="F2B84B")
    master = deck.slide_master
    master.element.xpath("p:clrMap")[0].attrib.update({"bg1": "dk1", "tx1": "lt1", "bg2": "dk2", "tx2": "lt2"})
    master.element.xpath("//p:titleStyle//a:defRPr")[0].set("sz", "3200")
    rectangle(master, (690, 0, 30, 540), solid("accent2"))
    deck.slide_layouts[1].placeholders.get(idx=11).text = "Confidential"
    deck.save(path := WORK / "dark.potx")
    return rewrite(
        path, path, {"[Content_Types].xml": lambda data: data.replace(b"presentation.main", b"template.main")}
    )


def picture_template():
    """Its band is a part of the background picture, and its one useful layout has only a title."""
    deck = widescreen({"Title Only": "自定义版式"})
    image, data = Image.new("RGB", (960, 540), "#F4F8F2"), io.BytesIO()
    ImageDraw.Draw(image).rectangle((0, BAKED_BAND_TOP, 960, 540), "#1E6B3A")
    image.save(data, "PNG")
    set_theme(deck, "Arial", "黑体", accent1="1E6B3A", accent2="9BBB59")
    master = deck.slide_master
    relation = master.part.get_or_add_image_part(data)[1]
    fill = f'<a:blipFill><a:blip r:embed="{relation}"/><a:stretch><a:fillRect/></a:stretch></a:blipFill>'
    master.element.xpath("//p:bg")[0][:] = [parse_xml(f"<p:bgPr {NAMESPACES}>{fill}<a:effectLst/></p:bgPr>")]
    deck.save(path := WORK / "picture.pptx")
    return path


def drawn_deck():
    """Blank layouts and Office's theme. The design is drawn on each slide, and the titles are text boxes."""
    deck = widescreen({"Blank": "空白", "Title and Content": "标题和内容"})
    cover, *slides = (deck.slides.add_slide(deck.slide_layouts[1]) for _ in range(4))
    cover.background.fill.solid()
    cover.background.fill.fore_color.rgb = RGBColor.from_string("5B2A86")
    rectangle(cover, (87, 300, 120, 5), solid("F2B84B"))
    text_box(cover, (80, 200, 800, 90), "旧的年度总结", 44, "FFFFFF", bold=True)
    text_box(cover, (80, 320, 800, 80), "旧的副标题", 20, "E6DAF2")
    for number, slide in enumerate(slides):
        rectangle(slide, (0, 0, 960, 76), solid("5B2A86"))
        slide.shapes.add_picture(picture("#F2B84B"), *points(*LOGO))
        text_box(slide, (40, 14, 300 + number * 40, 48), f"旧标题{number}", 26, "FFFFFF", bold=True)
        text_box(slide, (40, 130, 800, 200), f"旧的正文，第{number}段", 18, "333333")
        text_box(slide, (40, 506, 400, 24), "示例科技 2024 Q2", 11, "888888")
    deck.save(path := WORK / "drawn.pptx")
    return path
