//! Validates new tasks against those that the agent has already assigned.

use std::collections::{HashMap, HashSet};

use chital_agent::{Task, ThreadState};
use chital_protocol::{AgentId, Assignment, BatchSpec, TaskStatus, text};
use itertools::Itertools;

use crate::TeamConfig;

/// Returns the tasks to assign. A task that is unchanged, and has completed or is running, is left out, unless it
/// depends on one that is assigned now. Skipped tasks that depend on an assigned one are added.
pub fn tasks_to_assign(
    state: &ThreadState,
    parent: AgentId,
    requested: Vec<Assignment>,
    config: TeamConfig,
) -> Result<Vec<Assignment>, String> {
    let mut ids = HashSet::new();
    if let Some(twice) = requested.iter().find(|task| !ids.insert(task.id.clone())) {
        return Err(format!("two tasks have the id `{}`", twice.id));
    }
    let existing = state.registry.given_by(parent);
    let earlier: HashMap<&str, &Task> = existing.iter().map(|task| (&*task.assignment.id, *task)).collect();
    for task in &requested {
        if let Some(unknown) = task.after.iter().find(|id| !ids.contains(*id) && !earlier.contains_key(id.as_str())) {
            let unknown = text::one_line(unknown, 64);
            return Err(format!("task `{}` comes after `{unknown}`, but there is no such task", task.id));
        }
    }

    let status = |task: &Task| task.result.as_ref().map(|result| result.status);
    let is_of_this_job = |task: &Task| task.assigned.0 > state.job_began;
    let is_unchanged = |task: &Assignment| {
        earlier.get(&*task.id).is_some_and(|old| {
            old.assignment == *task && is_of_this_job(old) && matches!(status(old), None | Some(TaskStatus::Completed))
        })
    };
    let (mut unassigned, mut fresh): (Vec<Assignment>, Vec<Assignment>) = requested.into_iter().partition(is_unchanged);
    unassigned.extend(skipped(state, &existing).filter(|task| !ids.contains(&task.id)));
    fresh.extend(dependents_of(fresh.iter().map(|task| task.id.clone()).collect(), unassigned));

    if let Some(task) = fresh.iter().find(|task| earlier.get(&*task.id).is_some_and(|old| old.result.is_none())) {
        return Err(format!("task `{}` has not ended; cancel it first, or use another id", task.id));
    }
    let open = existing.iter().filter(|task| task.result.is_none()).map(|task| &task.assignment);
    check_acyclic(fresh.iter().chain(open).collect())?;
    // A batch has a limit of its own, so its items do not count.
    let started = state.registry.members().rev().take_while(|(_, member)| member.started > state.run_began);
    let started = started.filter(|(_, member)| BatchSpec::of_task(&member.task.1).is_none()).count();
    let unstarted =
        state.registry.open().into_iter().filter(|(_, task)| task.members.is_empty() && task.assignment.item.is_none());
    let planned: u32 = unstarted.map(|(_, task)| &task.assignment).chain(&fresh).map(|task| task.runs).sum();
    let total = started + planned as usize;
    let most = config.max_per_run;
    if total > most.get().into() {
        return Err(format!(
            "a run has at most {most} sub-agents, and this would make {total}; give each more, or do the rest yourself"
        ));
    }
    Ok(fresh)
}

/// Returns the skipped tasks that depend on `ids`, which have to be assigned again when those tasks are resumed.
pub fn dependents_to_reassign(state: &ThreadState, parent: AgentId, ids: &[String]) -> Result<Vec<Assignment>, String> {
    let existing = state.registry.given_by(parent);
    let dependents =
        dependents_of(ids.to_vec(), skipped(state, &existing).filter(|task| !ids.contains(&task.id)).collect());
    let open = existing.iter().filter(|task| task.result.is_none() || ids.contains(&task.assignment.id));
    // A task that has started already has its inputs, so it cannot be part of a cycle.
    let waiting = open.filter(|task| task.members.is_empty()).map(|task| &task.assignment);
    check_acyclic(waiting.chain(&dependents).collect()).map(|()| dependents)
}

fn skipped(state: &ThreadState, existing: &[&Task]) -> impl Iterator<Item = Assignment> {
    let is_skipped = |task: &Task| task.result.as_ref().is_some_and(|result| result.status == TaskStatus::Skipped);
    let of_this_job = existing.iter().filter(|task| task.assigned.0 > state.job_began);
    of_this_job.filter(move |task| is_skipped(task)).map(|task| task.assignment.clone())
}

/// Returns the tasks in `others` that depend on one of `ids`, directly or indirectly.
fn dependents_of(mut ids: Vec<String>, mut others: Vec<Assignment>) -> Vec<Assignment> {
    let mut found = Vec::new();
    while let Some(id) = ids.pop() {
        for task in others.extract_if(.., |task| task.after.contains(&id)) {
            ids.push(task.id.clone());
            found.push(task);
        }
    }
    found
}

/// Searches depth first for a cycle of dependencies, and names its tasks in the error.
fn check_acyclic(tasks: Vec<&Assignment>) -> Result<(), String> {
    let after: HashMap<&str, &[String]> = tasks.iter().map(|task| (&*task.id, &task.after[..])).collect();
    let mut cleared: HashSet<&str> = HashSet::new();
    for first in tasks {
        let mut path = vec![(&*first.id, first.after.iter())];
        while let Some((id, needs)) = path.last_mut() {
            let Some(need) = needs.find(|need| !cleared.contains(need.as_str())) else {
                cleared.insert(id);
                path.pop();
                continue;
            };
            if let Some(start) = path.iter().position(|(id, _)| id == need) {
                let cycle = path[start..].iter().map(|(id, _)| id).join(" -> ");
                return Err(format!("these tasks wait for each other in a cycle: {cycle} -> {need}"));
            }
            path.push((need, after.get(need.as_str()).copied().unwrap_or_default().iter()));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use chital_protocol::{CallId, Event, Record};
    use serde_json::json;

    use super::*;

    fn task(id: &str, after: &[&str]) -> Assignment {
        Assignment {
            id: id.into(),
            after: after.iter().map(ToString::to_string).collect(),
            runs: 1,
            ..Assignment::default()
        }
    }

    fn assign(state: &ThreadState, tasks: Vec<Assignment>) -> Result<Vec<String>, String> {
        let assigned = tasks_to_assign(state, AgentId::LEAD, tasks, TeamConfig::default())?;
        Ok(assigned.into_iter().map(|task| task.id).collect())
    }

    #[test]
    fn an_invalid_plan_is_refused_with_the_reason() {
        for (tasks, reason) in [
            (vec![task("a", &[]), task("a", &[])], "two tasks have the id `a`"),
            (vec![task("a", &["b"])], "there is no such task"),
            (vec![task("a", &["a"])], "cycle: a -> a"),
            (vec![task("a", &["b"]), task("b", &["c"]), task("c", &["b"])], "cycle: b -> c -> b"),
            (vec![Assignment { runs: 501, ..task("a", &[]) }], "at most 500 sub-agents"),
        ] {
            let error = assign(&ThreadState::default(), tasks).unwrap_err();
            assert!(error.contains(reason), "{error}");
        }
    }

    #[test]
    fn a_shared_dependency_is_not_a_cycle() {
        let diamond = vec![task("d", &["b", "c"]), task("b", &["a"]), task("c", &["a"]), task("a", &[])];
        assert_eq!(assign(&ThreadState::default(), diamond).unwrap(), ["d", "b", "c", "a"]);
    }

    #[test]
    fn a_repeated_plan_assigns_only_what_failed_and_what_was_skipped_for_it() {
        let tasks = vec![task("a", &[]), task("b", &[]), task("c", &["a", "b"]), task("d", &["c"])];
        let ended = |(id, status): (&str, &str)| Event::TaskEnded {
            task: id.into(),
            result: serde_json::from_value(json!({"status": status, "summary": ""})).unwrap(),
        };
        let assigned = Event::TasksAssigned { call: Some(CallId::at(1, 0)), tasks };
        let results = [("a", "completed"), ("b", "failed"), ("c", "skipped"), ("d", "skipped")].map(ended);
        let mut state = ThreadState::default();
        for (seq, event) in (1..).zip([assigned].into_iter().chain(results)) {
            state.apply(&Record { seq, at: Default::default(), agent: AgentId::LEAD, event });
        }
        assert_eq!(assign(&state, vec![task("a", &[]), task("b", &[])]).unwrap(), ["b", "c", "d"]);
    }
}
