//! The subcommands of `chital project`.

use std::path::PathBuf;

use chital_protocol::{Owner, ThreadId};
use chital_service::search::MAX_PROJECT_HITS;
use clap::{Subcommand, value_parser};

#[derive(Subcommand)]
pub enum ProjectCommand {
    /// List your projects, or with a name that project's files
    List {
        name: Option<String>,
        /// Only the files below this folder
        folder: Option<String>,
        /// The deleted files that can be restored
        #[arg(long, requires = "name", conflicts_with = "folder")]
        trash: bool,
    },
    /// Make a project
    Create {
        name: String,
        /// What every agent in it is told; `-` reads it from standard input
        #[arg(long, value_name = "TEXT")]
        instructions: Option<String>,
        /// A folder whose files the project takes over as they change
        #[arg(long, value_name = "DIR")]
        follow: Option<PathBuf>,
    },
    /// Print a project's instructions, settings and members
    Show { name: String },
    /// Change a project's name, instructions or settings
    Set(Box<ProjectChange>),
    /// Copy files and folders into a project. A file that it has already gets a new version
    Add {
        name: String,
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// The folder in the project to put them in
        #[arg(long, value_name = "FOLDER", default_value = "", hide_default_value = true)]
        to: String,
    },
    /// Find passages of a project's files, by keywords and by meaning
    Search {
        name: String,
        /// `-` reads one query a line from standard input
        query: String,
        #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u16).range(1..=MAX_PROJECT_HITS as i64))]
        limit: u16,
        /// Only in this folder or file of the project
        #[arg(long, value_name = "PATH")]
        folder: Option<String>,
    },
    /// Finish a project's search index, however long that takes, and list the files that it cannot read
    Index {
        name: String,
        /// Try those files again
        #[arg(long)]
        retry: bool,
    },
    /// Copy a project's file or folder out of it, or all its files
    Get {
        name: String,
        path: Option<String>,
        /// The folder to write into
        #[arg(long, value_name = "DIR", default_value = ".")]
        out: PathBuf,
        /// This version of the file; `versions` lists them
        #[arg(long, value_name = "N", requires = "path")]
        revision: Option<i64>,
    },
    /// List a file's versions
    Versions { name: String, path: String },
    /// Bring a file or folder back from the trash, or a file back to an earlier version
    Restore {
        name: String,
        path: String,
        #[arg(long, value_name = "N")]
        revision: Option<i64>,
    },
    /// Move files or folders to the project's trash. Without any, remove the whole project for good
    Remove {
        name: String,
        #[arg(value_name = "PATH")]
        paths: Vec<String>,
        /// Do not ask before removing the whole project
        #[arg(long)]
        yes: bool,
    },
    /// Remove the files in the trash for good
    EmptyTrash {
        name: String,
        /// Also the earlier versions of all other files
        #[arg(long)]
        old_versions: bool,
    },
    /// Let another member of the server read a project, and run threads in it
    Share {
        name: String,
        email: Owner,
        /// Also let them change its files and instructions
        #[arg(long)]
        write: bool,
    },
    /// Take a member out of a project. With your own address, leave it
    Unshare { name: String, email: Owner },
    /// List the sites at which you have kept the browser signed in for a project
    SignIns {
        name: String,
        /// Forget the sign-in at this site
        #[arg(long, value_name = "SITE")]
        forget: Option<String>,
    },
    /// Move a thread into a project
    Move { thread: ThreadId, name: String },
}

#[derive(clap::Args)]
#[group(id = "changes", required = true, args = ["rename", "instructions", "model", "agent", "follow", "settings"])]
pub struct ProjectChange {
    pub name: String,
    #[arg(long, value_name = "NAME")]
    pub rename: Option<String>,
    /// What every agent in it is told; `-` reads it from standard input
    #[arg(long, value_name = "TEXT")]
    pub instructions: Option<String>,
    /// The model that new threads start with. An empty value unsets this and the next two
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// The type of agent that leads new threads
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// A folder whose files the project takes over as they change
    #[arg(long, value_name = "DIR")]
    pub follow: Option<String>,
    /// Replace all settings by those in this file: YAML, JSON or TOML
    #[arg(long, value_name = "FILE")]
    pub settings: Option<PathBuf>,
}
