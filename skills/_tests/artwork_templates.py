"""Templates whose artwork reaches into the room for content, each in a way that companies use."""

import io
import random

from deck_templates import NAMESPACES, move, points, solid, style, widescreen
from harness import WORK
from PIL import Image, ImageDraw
from pptx.oxml import parse_xml

NAVY = solid("16324F")
LAYOUTS = ["Title Slide", "Title and Content", "Two Content", "Title Only"]


def template(name, decorate, layouts=LAYOUTS):
    """`decorate` takes the deck. Titles are in 48, 20 to 912, 80, and content is in 48, 104 to 912, 494."""
    deck = widescreen({name: name for name in layouts})
    for layout in deck.slide_layouts:
        if layout.name == "Title Slide":
            move(layout.placeholders[0], 48, 170, 864, 100)
            move(layout.placeholders[1], 48, 290, 864, 80)
            style(layout.placeholders[1], 20, "tx1")
        if layout.name == "Two Content":
            move(layout.placeholders[1], 48, 104, 420, 390)
            move(layout.placeholders[2], 492, 104, 420, 390)
    decorate(deck)
    deck.save(path := WORK / f"{name}.pptx")
    return path


def frame(box, attributes="", children=""):
    left, top, width, height = points(*box)
    return f'<a:xfrm {attributes}><a:off x="{left}" y="{top}"/><a:ext cx="{width}" cy="{height}"/>{children}</a:xfrm>'


def shape(box, fill=NAVY, form="rect", turn="", text=""):
    """`form` is the name of a preset, or the XML of a path that is 100 wide and high."""
    geometry = f'<a:prstGeom prst="{form}"><a:avLst/></a:prstGeom>'
    if form.startswith("<"):
        geometry = f'<a:custGeom><a:pathLst><a:path w="100" h="100">{form}</a:path></a:pathLst></a:custGeom>'
    return (
        f'<p:sp {NAMESPACES}><p:nvSpPr><p:cNvPr id="0" name="Artwork"/><p:cNvSpPr/><p:nvPr/></p:nvSpPr>'
        f"<p:spPr>{frame(box, turn)}{geometry}{fill}</p:spPr>{text}</p:sp>"
    )


def words(box, text, size, colour, turn=""):
    run = f'<a:r><a:rPr sz="{size}00">{solid(colour)}</a:rPr><a:t>{text}</a:t></a:r>'
    body = f'<p:txBody><a:bodyPr anchor="ctr"/><a:p><a:pPr algn="ctr"/>{run}</a:p></p:txBody>'
    return shape(box, "<a:noFill/>", turn=turn, text=body)


def group(box, members, turn=""):
    """The members are placed in a square of 100 points, which is stretched over the box."""
    inside = '<a:chOff x="0" y="0"/><a:chExt cx="1270000" cy="1270000"/>'
    return (
        f'<p:grpSp {NAMESPACES}><p:nvGrpSpPr><p:cNvPr id="0" name="Group"/><p:cNvGrpSpPr/><p:nvPr/></p:nvGrpSpPr>'
        f"<p:grpSpPr>{frame(box, turn, inside)}</p:grpSpPr>{''.join(members)}</p:grpSp>"
    )


def draw(page, *shapes):
    """Puts the shapes over the page's other artwork, and under its placeholders."""
    for xml in shapes:
        element = parse_xml(xml)
        for number, name in enumerate(element.iter("{*}cNvPr"), len(page.element.xpath("//p:cNvPr")) + 100):
            name.set("id", str(number))
        page.placeholders[0].element.addprevious(element)


def show(page, image, box, effect=""):
    data = io.BytesIO()
    image.save(data, "PNG")
    relation = page.part.get_or_add_image_part(data)[1]
    draw(
        page,
        f'<p:pic {NAMESPACES}><p:nvPicPr><p:cNvPr id="0" name="Picture"/><p:cNvPicPr/><p:nvPr/></p:nvPicPr>'
        f'<p:blipFill><a:blip r:embed="{relation}">{effect}</a:blip><a:stretch><a:fillRect/></a:stretch></p:blipFill>'
        f'<p:spPr>{frame(box)}<a:prstGeom prst="rect"><a:avLst/></a:prstGeom></p:spPr></p:pic>',
    )


def photograph(darkest=0, lightest=170):
    chance = random.Random(1)
    patches = Image.frombytes("RGB", (16, 9), bytes(chance.randint(darkest, lightest) for _ in range(16 * 9 * 3)))
    return patches.resize((320, 180), Image.Resampling.BICUBIC)


def parchment():
    """Mottled paper that darkens towards its edges."""
    shade = Image.radial_gradient("L").resize((320, 180)).point(lambda level: 255 - level * level // 400)
    return Image.blend(Image.merge("RGB", [shade] * 3), photograph(110, 255), 0.25)


def page_with(area, colour):
    """A picture of a whole slide, of one colour but for a photograph in the area."""
    image = Image.new("RGBA", (960, 540), colour)
    image.paste(photograph().resize((area[2] - area[0], area[3] - area[1])), area)
    return image


def logo():
    image = Image.new("RGBA", (200, 200))
    ImageDraw.Draw(image).ellipse((0, 0, 199, 199), "#B5121B")
    return image
