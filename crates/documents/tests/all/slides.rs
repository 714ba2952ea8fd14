use crate::*;

fn shape((x, y): (u32, u32), properties: &str, runs: &str) -> String {
    let [x, y] = [x, y].map(|inches| inches * 914_400);
    let runs = if runs.starts_with('<') { runs.into() } else { format!("<r><t>{runs}</t></r>") };
    format!(
        r#"<sp><nvSpPr><cNvPr {properties}/></nvSpPr><spPr><xfrm><off x="{x}" y="{y}"/><ext cx="1500000" cy="500000"/></xfrm></spPr>
           <txBody><p>{runs}</p></txBody></sp>"#
    )
}

fn slide(shapes: &[String], parts: &[(&str, &str)]) -> String {
    let main =
        r#"<presentation><sldIdLst><sldId r:id="slide"/></sldIdLst><sldSz cx="9144000" cy="6858000"/></presentation>"#;
    let slide = format!("<sld><cSld><spTree>{}</spTree></cSld></sld>", shapes.concat());
    let text = text_of(&package("ppt", "presentation", main, &[&[("slide", &*slide)], parts].concat())).unwrap();
    text.strip_prefix("## Slide 1\n\n").unwrap().trim_end().into()
}

#[test]
fn shapes_are_read_as_they_are_seen_and_a_grid_becomes_a_table() {
    let shapes =
        [((4, 3), "8%"), ((1, 5), "Source"), ((1, 3), "12%"), ((4, 2), "South"), ((1, 2), "North"), ((1, 0), "Growth")];
    assert_eq!(
        slide(&shapes.map(|(at, text)| shape(at, "", text)), &[]),
        "Growth\n\n| North | South |\n|---|---|\n| 12% | 8% |\n\nSource"
    );
}

#[test]
fn a_group_moves_its_members() {
    let moved = r#"<grpSpPr><xfrm><off x="0" y="5000000"/><ext cx="9" cy="9"/><chOff x="0" y="0"/><chExt cx="9" cy="9"/></xfrm></grpSpPr>"#;
    let group = format!("<grpSp>{moved}{}</grpSp>", shape((1, 0), "", "below"));
    assert_eq!(slide(&[group, shape((1, 2), "", "above")], &[]), "above\n\nbelow");
}

#[test]
fn struck_raised_hidden_and_symbol_text_is_marked() {
    let runs = r#"<r><rPr strike="sngStrike"/><t>90</t></r><r><t> 5 </t></r><r><rPr><sym typeface="Symbol"/></rPr><t>&#xF06D;m</t></r>
                  <r><rPr baseline="30000"/><t>2</t></r>"#;
    let shapes = [shape((1, 1), r#"hidden="1""#, "draft"), shape((20, 1), "", "parked"), shape((1, 2), "", runs)];
    assert_eq!(slide(&shapes, &[]), "<s>90</s> 5 μm<sup>2</sup>\n\n<hidden>draft</hidden>\n\n<hidden>parked</hidden>");
}

#[test]
fn comments_have_their_authors_and_replies() {
    let body = |text| format!("<txBody><p><r><t>{text}</t></r></p></txBody>");
    let comments = format!(
        r#"<cmLst><cm authorId="a" status="resolved"><replyLst><reply authorId="a">{}</reply></replyLst>{}</cm></cmLst>"#,
        body("已改"),
        body("请核对")
    );
    assert_eq!(
        slide(&[], &[("comments", &comments), ("authors", r#"<authorLst><author id="a" name="财务"/></authorLst>"#)]),
        "[^comment1]: (财务, resolved) 请核对\n\n[^comment2]: (财务, reply to [^comment1]) 已改"
    );
}

#[test]
fn text_in_the_colour_of_its_background_is_hidden() {
    let run = |colour| format!("<r><rPr><solidFill>{colour}</solidFill></rPr><t>word</t></r>");
    let white = shape((1, 1), "", &run(r#"<srgbClr val="FFFFFF"/>"#));
    let filled = |shape: &str| shape.replace("</spPr>", r#"<solidFill><srgbClr val="003366"/></solidFill></spPr>"#);
    let master = |colour| {
        format!(
            r#"<sldMaster><cSld><bg><bgRef idx="1001"><schemeClr val="bg1"/></bgRef></bg></cSld><clrMap bg1="{colour}"/></sldMaster>"#
        )
    };
    let theme = r#"<theme><themeElements><clrScheme><dk1><srgbClr val="000000"/></dk1>
                   <lt1><sysClr val="window" lastClr="FFFFFF"/></lt1></clrScheme></themeElements></theme>"#;
    let read = |shapes: &[String], background| {
        slide(shapes, &[("slideLayout", "<sldLayout/>"), ("slideMaster", &master(background)), ("theme", theme)])
    };
    assert_eq!(read(std::slice::from_ref(&white), "lt1"), "<hidden>word</hidden>");
    assert_eq!(read(&[filled(&shape((1, 1), "", &run(r#"<srgbClr val="003366"/>"#)))], "lt1"), "<hidden>word</hidden>");
    assert_eq!(read(std::slice::from_ref(&white), "dk1"), "word");
    assert_eq!(read(&[filled(&white)], "lt1"), "word");
    assert_eq!(read(&[filled(&shape((1, 1), "", "")), white], "lt1"), "word");
}

#[test]
fn a_placeholder_takes_its_bullets_from_the_layout_and_then_from_the_master() {
    let placeholder =
        |index, body| format!(r#"<sp><nvSpPr><nvPr><ph idx="{index}"/></nvPr></nvSpPr><txBody>{body}</txBody></sp>"#);
    let styles = [
        "<lstStyle><lvl1pPr><buNone/></lvl1pPr></lstStyle>",
        r#"<lstStyle><lvl1pPr><buAutoNum type="arabicPeriod"/></lvl1pPr></lstStyle>"#,
        "",
    ];
    let layout =
        format!("<sldLayout>{}</sldLayout>", [0, 1, 2].map(|index| placeholder(index, styles[index])).concat());
    let master = "<sldMaster><txStyles><bodyStyle><lvl1pPr><buChar/></lvl1pPr></bodyStyle></txStyles></sldMaster>";
    let shapes = [0, 1, 2].map(|index| placeholder(index, "<p><r><t>8%</t></r></p>"));
    assert_eq!(slide(&shapes, &[("slideLayout", &layout), ("slideMaster", master)]), "8%\n\n1. 8%\n\n- 8%");
}

#[test]
fn arrows_and_pictures_that_fill_a_shape_are_named() {
    let arrow =
        r#"<cxnSp><stCxn id="2"/><endCxn id="1"/><spPr><ln><tailEnd type="triangle"/></ln></spPr></cxnSp><cxnSp/>"#;
    let photo = shape((1, 3), "", "").replace("</spPr>", "<blipFill/></spPr>");
    let shapes = [shape((1, 1), r#"id="1""#, "Pay"), shape((1, 2), r#"id="2""#, "Approve"), photo, arrow.into()];
    assert_eq!(slide(&shapes, &[]), "Pay\n\nApprove\n\n[Image]\n\n[Connectors: Approve → Pay]");
}

#[test]
fn a_chart_keeps_the_marks_of_its_title_and_the_labels_of_its_points() {
    let frame = r#"<graphicFrame><graphicData><chart r:id="chart"/></graphicData></graphicFrame>"#;
    let chart = r#"<chartSpace><title><p><r><t>10</t></r><r><rPr baseline="30000"/><t>4</t></r><br/><r><t>15 plants</t></r></p></title>
        <ser><dLbl><idx val="0"/><tx><p><r><t>North</t></r></p></tx></dLbl>
        <xVal><pt idx="0"><v>1</v></pt></xVal><yVal><pt idx="0"><v>2</v></pt></yVal></ser></chartSpace>"#;
    assert_has(
        &slide(&[frame.into()], &[("chart", chart)]),
        &["[Chart: 10<sup>4</sup> 15 plants]", "| 1 | 2 | North |"],
    );
}

#[test]
fn each_category_of_a_chart_has_all_its_levels() {
    let frame = r#"<graphicFrame><graphicData><chart r:id="chart"/></graphicData></graphicFrame>"#;
    let points = |all: &[(u32, &str)]| -> String {
        all.iter().map(|(index, text)| format!(r#"<pt idx="{index}"><v>{text}</v></pt>"#)).collect()
    };
    let (halves, years) = (points(&[(0, "H1"), (1, "H2"), (2, "H1")]), points(&[(0, "2023"), (2, "2024")]));
    let values = points(&[(0, "5"), (1, "6"), (2, "7")]);
    let chart = format!(
        "<chartSpace><ser><cat><lvl>{halves}</lvl><lvl>{years}</lvl></cat><val>{values}</val></ser></chartSpace>"
    );
    let rows = "| 2023 / H1 | 5 |\n| 2023 / H2 | 6 |\n| 2024 / H1 | 7 |";
    assert_has(&slide(&[frame.into()], &[("chart", &chart)]), &[rows]);
}
