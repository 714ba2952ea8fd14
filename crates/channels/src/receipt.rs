//! What a chat is told of a run's checks.

use chital_chat_platforms::markup::literal;
use chital_protocol::{Assurance, Check, CheckKind, NoReview, Receipt, Unchecked, text};
use chital_service::chats::Chat;

const NAMED_CHECKS: usize = 5;

/// A line for what was checked, and one for each thing that was not.
pub fn checked(chat: &Chat, receipt: &Receipt) -> String {
    let names = |passed: bool| {
        let checks: Vec<&Check> = receipt.checks.iter().filter(|check| check.passed == passed).collect();
        let mut names: Vec<String> = checks.iter().take(NAMED_CHECKS).map(|check| name(chat, check)).collect();
        names.extend((checks.len() > NAMED_CHECKS).then(|| format!("+{}", checks.len() - NAMED_CHECKS)));
        names.join(" · ")
    };
    let (passed, failed) = (names(true), names(false));
    let mut lines = vec![match receipt.assurance() {
        Assurance::NothingChecked => say!(chat, "Nothing was checked.", "未做任何检查。"),
        Assurance::Failed => say!(chat, "⚠️ Not passed: {failed}", "⚠️ 未通过：{failed}"),
        Assurance::Checked => say!(chat, "☑️ Checked: {passed}", "☑️ 已检查：{passed}"),
        Assurance::Reviewed => say!(chat, "✅ Checked and reviewed: {passed}", "✅ 已检查并复核：{passed}"),
    }];
    lines.extend(receipt.unchecked.iter().map(|unchecked| not_checked(chat, unchecked)));
    lines.extend(receipt.review.iter().map(|spent| {
        let tokens = spent.usage.total();
        let costs: String = spent.costs.iter().map(|cost| format!(", {cost}")).collect();
        say!(chat, "The review took {tokens} tokens{costs}.", "复核用了 {tokens} token{costs}。")
    }));
    lines.join("\n\n")
}

fn name(chat: &Chat, Check { kind, subject, .. }: &Check) -> String {
    let subject = literal(&text::one_line(&subject.replace("/mnt/user-data/outputs/", ""), 60));
    match kind {
        CheckKind::Answer => say!(chat, "the answer's form", "回答格式"),
        CheckKind::ReportedFailure => {
            say!(chat, "the answer reports that {subject} failed", "回答已说明 {subject} 失败")
        }
        _ => subject,
    }
}

fn not_checked(chat: &Chat, unchecked: &Unchecked) -> String {
    match unchecked {
        Unchecked::Review { reason, .. } => {
            let why = match reason {
                NoReview::Off => say!(chat, "the review is off", "复核已关闭"),
                NoReview::NoChanges => say!(chat, "no file was made or changed", "没有生成或修改文件"),
                NoReview::SmallModel => say!(chat, "the model is too small to be a reviewer", "模型太小，不能担任复核"),
                NoReview::BudgetSpent => say!(chat, "the budget is spent", "预算已用完"),
                NoReview::Unfinished => say!(chat, "the work is unfinished", "工作尚未完成"),
                NoReview::NoVerdict => say!(chat, "the reviewer gave no verdict", "复核没有给出结论"),
            };
            say!(chat, "Not reviewed: {why}.", "未复核：{why}。")
        }
        Unchecked::Formats { files } => {
            say!(chat, "Files whose format was not checked: {files}.", "{files} 个文件未检查格式。")
        }
        Unchecked::Document { path, .. } => {
            let name = path.rsplit('/').next().unwrap_or(path);
            say!(chat, "The pages or formulas of {name} were not all checked.", "{name} 的页面或公式未全部检查。")
        }
        Unchecked::WebPage { path, .. } => {
            let name = path.rsplit('/').next().unwrap_or(path);
            say!(chat, "{name} was not checked for errors in a browser.", "{name} 未在浏览器中检查错误。")
        }
        Unchecked::Drafts { count } => {
            say!(
                chat,
                "⚠️ The result is doubtful: no two of {count} drafts agreed.",
                "⚠️ 结果存疑：{count} 份草稿的结果互不一致。"
            )
        }
        Unchecked::Quotations { count } => {
            say!(chat, "Quotations that were not checked: {count}.", "{count} 处引文未核对。")
        }
    }
}
