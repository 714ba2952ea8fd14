use chital_documents::{Error, Format, sniff};

use crate::*;

const SALES: &str = "| 地区 | 销售额 | 增长 |\n|---|---|---|\n| 华东 | 1200 | 12% |\n| 华南 | 950 | 8% |";

fn blocks(name: &str) -> Vec<String> {
    text_of(&fixture(name)).unwrap().trim_end().split("\n\n").map(Into::into).collect()
}

#[test]
fn a_word_document() {
    let report = ["# 季度销售报告", "本季度华东地区的销售额最高。[^comment1]", SALES];
    let plan = ["# 下季度计划", "1. 开拓西南市场", "2. 降低物流成本", "- Review in June"];
    assert_eq!(
        blocks("zh.docx"),
        [&report[..], &plan, &["[^comment1]: (on “本季度华东地区的销售额最高。”) 请核对数字。", "[Header: 内部资料]"]]
            .concat()
    );
}

#[test]
fn a_presentation() {
    let chart = "| | 销售额 |\n|---|---|\n| 华东 | 1200 |\n| 华南 | 950.5 |";
    let first = ["## Slide 1: 季度回顾", "- 销售额增长\n  - 华东领先", "[Speaker notes]\n先讲结论。"];
    let rest = ["## Slide 2: 各地区销售", SALES, "[Chart]", chart, "## Slide 3 (hidden): 备用", "组合中的文字"];
    assert_eq!(blocks("zh.pptx"), [&first[..], &rest].concat());
}

#[test]
fn a_workbook() {
    let sales = "| | A | B | C | D |\n|---|---|---|---|---|\n| 1 | 地区 | 销售额 | 日期 | 备注 |\n\
        | 2 | 华东 | 1200 | 2024-03-01 | 甲\\|乙<br>丙 |\n| 3 | 华南 | 0.3 | 2024-03-02T09:30:00 | 18:05:00 |\n\
        | 4 | 合计 | [=SUM(B2:B3), no saved result] | #DIV/0! | TRUE |\n| 5 | 用时 | 30:15:00 | 13800138000 | |";
    let sparse = "| | A | AZ |\n|---|---|---|\n| 1 | 起点 | |\n| 2000 | | 终点 |";
    assert_eq!(
        blocks("zh.xlsx"),
        ["## Sheet: 销售", sales, "[Merged cells: C5:D5]", "## Sheet (hidden): 底稿", sparse]
    );
    for name in ["zh.xls", "zh.ods"] {
        let text = blocks(name).join("\n");
        for part in ["| 2 | 华东 | 1200 | 2024-03-01 |", "| 合计 | 1200.3 [=SUM(B2:B3)] |", "## Sheet (hidden): 底稿"]
        {
            assert!(text.contains(part), "{name}: {text}");
        }
    }
}

#[test]
fn a_refusal_names_its_cause() {
    let compound = |stream| {
        let mut file = cfb::CompoundFile::create(Cursor::new(Vec::new())).unwrap();
        file.create_stream(stream).unwrap();
        text_of(file.into_inner().get_ref())
    };
    assert!(matches!(compound("PowerPoint Document"), Err(Error::Damaged(_))));
    assert!(matches!(compound("EncryptedPackage"), Err(Error::Password)));
    assert!(matches!(compound("VisioDocument"), Err(Error::Unsupported(_))));
    assert!(matches!(text_of(&fixture("zh.docx")[..5_000]), Err(Error::Damaged(_))));
    assert!(matches!(text_of(b""), Err(Error::Damaged(_))));
}

#[test]
fn old_formats_and_disguised_ones_are_read_with_the_same_marks() {
    assert_eq!(text_named("旧.wps", &fixture("old.doc")).unwrap(), "An old document.\n");
    assert_eq!(text_named("a.doc", br"{\rtf1 10{\super 6} {\strike old}}").unwrap(), "10<sup>6</sup> <s>old</s>\n");
    let cells = ["12", "34"].map(|it| format!(r#"<Cell><Data ss:Type="Number">{it}</Data></Cell>"#)).concat();
    let space = "urn:schemas-microsoft-com:office:spreadsheet";
    let xml = format!(
        r#"<?xml version="1.0"?><Workbook xmlns="{space}" xmlns:ss="{space}"><Worksheet ss:Name="S"><Table><Row>{cells}</Row></Table></Worksheet></Workbook>"#
    );
    assert_has(&text_named("a.xls", xml.as_bytes()).unwrap(), &["| 1 | 12 | 34 |"]);
    assert_eq!(text_named("a.xls", b"<html>10<sup>6</sup> <s>old</s>").unwrap(), "10<sup>6</sup> <s>old</s>\n");
}

#[test]
fn content_and_name_tell_a_document() {
    for name in ["合同.DOCX", "download", "1.合同", "v1.2", "get.php", "a.b/c", "a.wps", "a.epub"] {
        assert_eq!(sniff(b"PK\x03\x04", name), Some(Format::Office), "{name}");
    }
    for name in ["a.zip", "a.jar", "a.skill"] {
        assert_eq!(sniff(b"PK\x03\x04", name), Some(Format::Archive), "{name}");
    }
    assert_eq!(sniff(b"%PDF-1.7", "a.txt"), Some(Format::Pdf));
    assert_eq!(sniff(b"junk\n%PDF-1.7", "a.pdf"), Some(Format::Pdf));
    assert_eq!(sniff(b"%PDF-1.4 is a mark", "a.txt"), None);
    assert_eq!(sniff(b"It starts with %PDF-1.7", "notes.md"), None);
    assert_eq!(sniff(b"<html>", "a.html"), None);
    assert_eq!(sniff(b"a,b", "a.xls"), None);
}
