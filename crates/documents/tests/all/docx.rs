use crate::word;

fn run(text: &str) -> String {
    format!("<r><t>{text}</t></r>")
}

fn paragraph(text: &str) -> String {
    format!("<p>{}</p>", run(text))
}

fn lines(body: &str, parts: &[(&str, &str)]) -> Vec<String> {
    word(body, parts).unwrap().lines().filter(|line| !line.is_empty()).map(Into::into).collect()
}

fn item(list: u32, level: u32) -> String {
    format!(r#"<p><pPr><numPr><ilvl val="{level}"/><numId val="{list}"/></numPr></pPr>{}</p>"#, run("文"))
}

#[test]
fn clauses_have_the_numbers_that_word_shows() {
    let numbering = r#"<numbering><abstractNum abstractNumId="7">
        <lvl ilvl="0"><start val="1"/><numFmt val="chineseCountingThousand"/><lvlText val="第%1条"/></lvl>
        <lvl ilvl="1"><start val="1"/><numFmt val="decimal"/><isLgl/><lvlText val="%1.%2"/></lvl>
        <lvl ilvl="2"><start val="1"/><numFmt val="lowerRoman"/><lvlText val="(%3)"/></lvl></abstractNum>
        <num numId="1"><abstractNumId val="7"/></num>
        <num numId="2"><abstractNumId val="7"/><lvlOverride ilvl="0"><startOverride val="109"/></lvlOverride></num>
        <num numId="3"><abstractNumId val="7"/><lvlOverride ilvl="0"><startOverride val="11"/></lvlOverride></num>
        </numbering>"#;
    let styles = r#"<styles><style styleId="1"><name val="heading 1"/><pPr><numPr><numId val="1"/></numPr></pPr></style>
        <style styleId="a3"><name val="条款"/><basedOn val="1"/></style>
        <style styleId="2"><name val="Normal Indent"/><basedOn val="2"/></style></styles>"#;
    let styled = |id| format!(r#"<p><pPr><pStyle val="{id}"/></pPr>{}</p>"#, run("题"));
    let deleted = r#"<p><pPr><pStyle val="1"/><rPr><del/></rPr></pPr><del><r><delText>旧</delText></r></del></p>"#;
    let items = [(1, 0), (1, 1), (1, 1), (1, 2), (2, 0), (2, 0), (3, 0), (0, 0)].map(|(list, level)| item(list, level));
    let body = [styled("1"), item(1, 1), deleted.into(), styled("a3"), styled("2"), items.concat()].concat();
    assert_eq!(
        lines(&body, &[("numbering", numbering), ("styles", styles)])[1..].join("/"),
        "# 第一条 题/  1.1 文/<del>旧</del>/# 第二条 题/题/第三条 文/  3.1 文/  3.2 文/    (i) 文/第一百零九条 文/第一百一十条 文/第十一条 文/文"
    );
}

#[test]
fn tables_keep_merged_cells_and_nested_tables() {
    let cell = |format: &str, content: &str| format!("<tc><tcPr>{format}</tcPr>{content}</tc>");
    let inner = format!("<tbl><tr>{}{}</tr></tbl>", cell("", &paragraph("a|b")), cell("", &paragraph("c")));
    let first =
        cell(r#"<vMerge val="restart"/>"#, &paragraph("甲")) + &cell(r#"<gridSpan val="2"/>"#, &paragraph("乙"));
    let second = cell("<vMerge/>", "<p/>") + &cell("", &inner) + &cell("", &(paragraph("一") + &paragraph("二")));
    assert_eq!(
        lines(&format!("<tbl><tr>{first}</tr><sdt><sdtContent><tr>{second}</tr></sdtContent></sdt></tbl>"), &[]),
        [
            "| 甲 | 乙 | [merged ←] |",
            "|---|---|---|",
            r"| [merged ↑] | <table><tr><td>a\|b</td><td>c</td></tr></table> | 一<br>二 |"
        ]
    );
}

#[test]
fn a_line_shows_what_a_reader_sees() {
    let sign = |kind| format!(r#"<r><fldChar fldCharType="{kind}"/></r>"#);
    let field = |code: &str, result: &str| {
        format!(
            "{}<r><instrText>{code}</instrText></r>{}{}{}",
            sign("begin"),
            sign("separate"),
            run(result),
            sign("end")
        )
    };
    let text_box = format!("<txbxContent>{}</txbxContent>", paragraph("框"));
    for (content, expected) in [
        (field("PAGEREF _Toc1", "3"), "3"),
        (sign("begin") + r#"<r><instrText>SYMBOL 109 \f "Symbol"</instrText></r>"# + &sign("end") + &run("g"), "μg"),
        (
            run("3") + &sign("begin") + r"<r><instrText>eq \f(1,2)</instrText></r>" + &sign("end"),
            r"3[Equation field: \f(1,2)]",
        ),
        (run("10") + r#"<r><rPr><position val="6"/></rPr><t>6</t></r>"#, "10<sup>6</sup>"),
        (field(r#" HYPERLINK "https://example.com" "#, "site"), "site <https://example.com>"),
        (sign("begin") + &field("REF a", "code") + &sign("separate") + &run("yes") + &sign("end"), "yes"),
        (
            format!(r#"<hyperlink r:id="hyperlink">{}</hyperlink>"#, run("A&amp;&#x4E2D;")),
            "[A&中](https://example.com/?a&b)",
        ),
        (run("10") + r#"<r><rPr><vertAlign val="superscript"/></rPr><t>2</t></r>"#, "10<sup>2</sup>"),
        (
            r#"<r><rPr><rFonts ascii="Symbol"/></rPr><t>m</t></r><r><t>g </t><sym font="Symbol" char="F0B3"/></r>"#
                .into(),
            "μg ≥",
        ),
        (r#"<r><rPr><rFonts ascii="Wingdings"/></rPr><t>!</t></r>"#.into(), "\u{FFFD}"),
        (r#"<r><sym font="Wingdings 2" char="0052"/><t>是</t></r>"#.into(), "☑是"),
        (r#"<r><drawing><inline><docPr descr="地图"/><blip/></inline></drawing></r>"#.into(), "[Image: 地图]"),
        (
            format!(
                "<oMath><f><num>{}</num><den><sSup><e>{}</e><sup>{}</sup></sSup></den></f></oMath>",
                run("a+b"),
                run("c"),
                run("2")
            ),
            r"$\frac{a+b}{c^{2}}$",
        ),
        (
            format!(
                "<r><AlternateContent><Choice><drawing>{text_box}</drawing></Choice><Fallback><pict>{text_box}</pict></Fallback></AlternateContent></r>"
            ),
            "框",
        ),
    ] {
        assert_eq!(lines(&format!("<p>{content}</p>"), &[]), [expected]);
    }
    assert_eq!(lines(&format!("<p>{}</p>{}", sign("begin"), paragraph("kept")), &[]), ["kept"]);
}

#[test]
fn changes_notes_and_headers() {
    let body = format!(
        r#"<p><ins author="甲方">{}</ins><moveFrom author="乙方">{}</moveFrom><r><footnoteReference id="5"/><endnoteReference id="5"/></r></p>"#,
        run("新"),
        run("旧")
    );
    let notes = |kind, text| {
        format!(r#"<{kind}s><{kind} id="0">{0}</{kind}><{kind} id="5">{0}</{kind}></{kind}s>"#, paragraph(text))
    };
    let header = format!("<hdr>{}</hdr>", paragraph("机密"));
    let (footnotes, endnotes) = (notes("footnote", "脚注"), notes("endnote", "尾注"));
    assert_eq!(
        lines(&body, &[("footnotes", &footnotes), ("endnotes", &endnotes), ("header", &header), ("header2", &header)]),
        [
            "[The document has tracked changes. Text in <del> goes and text in <ins> stays, once they are accepted.]",
            r#"<ins by="甲方">新</ins><del by="乙方">旧</del>[^1][^end1]"#,
            "[^1]: 脚注",
            "[^end1]: 尾注",
            "[Header: 机密]"
        ]
    );
}

#[test]
fn a_deleted_row_and_a_style_that_hides_are_marked() {
    let row = format!(r#"<tbl><tr><trPr><del author="乙方"/></trPr><tc>{}</tc></tr></tbl>"#, paragraph("违约金"));
    let hidden = r#"<p><r><rPr><rStyle val="a"/></rPr><t>底</t></r><r><rPr><rStyle val="a"/></rPr><t>价</t></r></p>"#;
    let styles = r#"<styles><style styleId="a"><rPr><vanish/></rPr></style></styles>"#;
    assert_eq!(
        lines(&(row + hidden), &[("styles", styles)])[1..],
        [r#"| <del by="乙方">违约金</del> |"#, "|---|", "<hidden>底价</hidden>"]
    );
}

#[test]
fn a_comment_has_its_passage_its_replies_and_its_state() {
    let body = format!(
        r#"<p>{}<commentRangeStart id="7"/>{}<commentRangeEnd id="7"/><r><commentReference id="7"/></r></p>"#,
        run("付款期为"),
        ["<del>", &run("5"), "</del>", &run("30日")].concat()
    );
    let comment = |id, author, text| {
        format!(r#"<comment id="{id}" author="{author}"><p paraId="P{id}">{}</p></comment>"#, run(text))
    };
    let comments = format!("<comments>{}{}</comments>", comment(7, "甲方", "太短"), comment(8, "乙方", "同意"));
    let threads =
        r#"<commentsEx><commentEx paraId="P7" done="1"/><commentEx paraId="P8" paraIdParent="P7"/></commentsEx>"#;
    assert_eq!(
        lines(&body, &[("comments", &comments), ("commentsExtended", threads)])[1..],
        [
            "付款期为<del>5</del>30日[^comment1]",
            "[^comment1]: (甲方, on “<del>5</del>30日”, resolved) 太短",
            "[^comment2]: (乙方, reply to [^comment1]) 同意"
        ]
    );
}

#[test]
fn a_damaged_header_only_leaves_a_note() {
    let lines = lines(&paragraph("正文"), &[("header", "")]);
    assert!(lines[0] == "正文" && lines[1].starts_with("[Not read: word/header.xml."), "{lines:?}");
}

#[test]
fn text_in_the_colour_of_its_background_is_hidden() {
    let line = |format| format!("<p><r><rPr>{format}</rPr><t>word</t></r></p>");
    let white = line(r#"<color val="FFFFFF"/>"#);
    let table = |own, cell| format!("<tbl><tblPr>{own}</tblPr><tr><tc><tcPr>{cell}</tcPr>{white}</tc></tr></tbl>");
    let styles = r#"<styles><style styleId="Banded"><tblStylePr><tcPr><shd fill="003366"/></tcPr></tblStylePr></style></styles>"#;
    let picture = r#"<p><r><drawing><anchor behindDoc="1"/></drawing></r></p>"#;
    let cases = [
        (white.clone(), true),
        (line(r#"<color val="000000"/><highlight val="black"/>"#), true),
        (table("", r#"<shd val="clear" fill="auto"/>"#), true),
        (line(r#"<color val="FFFFFF"/><shd val="clear" fill="C00000"/>"#), false),
        (table("", r#"<shd val="clear" fill="003366"/>"#), false),
        (table(r#"<tblStyle val="Banded"/>"#, ""), false),
        (format!("{white}{picture}"), false),
    ];
    for (body, is_hidden) in cases {
        let text = word(&body, &[("styles", styles)]).unwrap();
        assert_eq!((text.contains("word"), text.contains("<hidden>word</hidden>")), (true, is_hidden), "{body}");
    }
    assert_eq!(word(&white, &[("settings", "<settings><displayBackgroundShape/></settings>")]).unwrap(), "word\n");
}

#[test]
fn fields_that_save_no_result_still_show() {
    let field = |code| {
        format!(r#"<r><fldChar fldCharType="begin"/><instrText>{code}</instrText><fldChar fldCharType="end"/></r>"#)
    };
    let body =
        format!("<p>{}{}{}</p>", field(" AUTONUM "), field("MACROBUTTON NoMacro [Buyer name]"), field("XE term"));
    assert_eq!(word(&body, &[]).unwrap(), "[Automatic number][Buyer name]\n");
}
