//! The browser's tabs. Each agent has its own, so that agents who work at once do not get in each other's way.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::AtomicU32},
};

use chital_protocol::{AgentId, prompt};
use itertools::Itertools;
use parking_lot::Mutex;

use crate::{
    Error, Result, Zone,
    chromium::Chromium,
    input::Element,
    page::Page,
    page_state::Ending,
    reading::{Reading, References},
};

const MAX_TABS_PER_AGENT: usize = 20;

pub struct Tab {
    pub id: u32,
    pub agent: AgentId,
    pub zone: Zone,
    pub chromium: Arc<Chromium>,
    pub page: Arc<Page>,
    pub references: References,
    /// The page as the agent knows it.
    pub shown: Mutex<Reading>,
}

#[derive(Default)]
pub struct Tabs {
    pub all: Vec<Arc<Tab>>,
    /// The tab that the user sees: the one that was used last.
    in_front: Option<u32>,
    agents: HashMap<AgentId, AgentTabs>,
    last_id: u32,
}

#[derive(Default)]
struct AgentTabs {
    current: Option<u32>,
    last_reference: Arc<AtomicU32>,
    /// What has happened that the agent has yet to be told.
    notes: Vec<String>,
}

impl Tab {
    pub fn element(&self, reference: u32) -> Result<Element<'_>> {
        let frame = self.references.frame_of(reference).ok_or_else(|| unknown(reference))?;
        Ok(Element { page: &self.page, frame, reference })
    }
}

fn unknown(reference: u32) -> Error {
    Error::Refused(format!("no element has the reference {reference}; browser_snapshot shows those that there are"))
}

impl Tabs {
    /// Adds a tab, which becomes the agent's current one. If the agent has too many, the page is closed.
    pub fn add(&mut self, agent: AgentId, zone: Zone, chromium: Arc<Chromium>, page: Arc<Page>) -> Result<Arc<Tab>> {
        if self.of(agent).count() >= MAX_TABS_PER_AGENT {
            page.close();
            return Err(Error::Refused(format!("{MAX_TABS_PER_AGENT} tabs are open; close some with browser_tabs")));
        }
        self.last_id += 1;
        let references = References::new(self.agents.entry(agent).or_default().last_reference.clone());
        let tab = Arc::new(Tab { id: self.last_id, agent, zone, chromium, page, references, shown: Mutex::default() });
        self.all.push(tab.clone());
        self.select(&tab);
        Ok(tab)
    }

    /// Makes a tab of a page that another has opened. A page that is no tab may open none.
    pub fn add_pop_up(&mut self, opener: &str, page: Arc<Page>) {
        let Some(opener) = self.all.iter().find(|tab| tab.page.target == opener).cloned() else { return page.close() };
        let note = match self.add(opener.agent, opener.zone, opener.chromium.clone(), page) {
            Ok(tab) => format!("[Tab {} opened tab {}, which is now the current one.]", opener.id, tab.id),
            Err(error) => format!("[A pop-up was blocked: {error}]"),
        };
        self.tell(opener.agent, note);
    }

    pub fn of(&self, agent: AgentId) -> impl DoubleEndedIterator<Item = &Arc<Tab>> {
        self.all.iter().filter(move |tab| tab.agent == agent)
    }

    pub fn select(&mut self, tab: &Tab) {
        self.agents.entry(tab.agent).or_default().current = Some(tab.id);
        self.in_front = Some(tab.id);
    }

    pub fn current(&self, agent: AgentId) -> Option<Arc<Tab>> {
        let current = self.agents.get(&agent)?.current;
        self.of(agent).find(|tab| Some(tab.id) == current).or_else(|| self.of(agent).next_back()).cloned()
    }

    /// The tab that has the element, or without one the current tab.
    pub fn find(&self, agent: AgentId, reference: Option<u32>) -> Result<Arc<Tab>> {
        let current = self.current(agent).ok_or_else(|| Error::Refused(prompt!("no_page")))?;
        let Some(reference) = reference else { return Ok(current) };
        self.of(agent)
            .find(|tab| tab.references.frame_of(reference).is_some())
            .cloned()
            .ok_or_else(|| unknown(reference))
    }

    pub fn by_id(&self, agent: AgentId, id: u32) -> Result<Arc<Tab>> {
        self.of(agent).find(|tab| tab.id == id).cloned().ok_or_else(|| Error::Refused(format!("there is no tab {id}")))
    }

    pub fn in_front(&self) -> Option<Arc<Tab>> {
        self.all.iter().find(|tab| Some(tab.id) == self.in_front).or(self.all.last()).cloned()
    }

    /// Closes the tabs that `which` picks, and tells nobody.
    pub fn close(&mut self, which: impl Fn(&Tab) -> bool) {
        self.all.extract_if(.., |tab| which(tab)).for_each(|tab| tab.page.close());
    }

    pub fn release(&mut self, agent: AgentId) {
        self.close(|tab| tab.agent == agent);
        self.agents.remove(&agent);
    }

    /// Removes the tabs whose pages have ended, and tells their agents why.
    pub fn remove_ended(&mut self) {
        for tab in self.all.extract_if(.., |tab| !tab.page.is_open()).collect_vec() {
            let (id, url) = (tab.id, tab.page.url());
            let ending = tab.page.state.borrow().ending;
            match tab.chromium.why_ended() {
                Some(reason) => {
                    self.tell(tab.agent, prompt!("browser_ended", reason = reason));
                    self.tell(tab.agent, format!("[Tab {id} had {url}]"));
                }
                None if ending == Some(Ending::Closed) => self.tell(tab.agent, format!("[Tab {id} has closed.]")),
                None => {
                    tab.page.close();
                    self.tell(tab.agent, prompt!("tab_failed", id = id, url = url));
                }
            }
        }
    }

    pub fn tell(&mut self, agent: AgentId, note: String) {
        let notes = &mut self.agents.entry(agent).or_default().notes;
        if !notes.contains(&note) && notes.len() < 2 * MAX_TABS_PER_AGENT {
            notes.push(note);
        }
    }

    pub fn take_notes(&mut self, agent: AgentId) -> Vec<String> {
        self.agents.get_mut(&agent).map(|own| std::mem::take(&mut own.notes)).unwrap_or_default()
    }
}
