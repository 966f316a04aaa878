//! The command line as clap sees it, for the subcommands, the help, the manual page and completions.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Parser, Subcommand};
use clap_complete::Shell;

use crate::rewrite::options::{Options, PolicyOptions, any_path};

const USAGE: &str = "\
splitcc [OPTIONS] [CACHE] COMPILER ARGS...
       splitcc --dry-run [OPTIONS] COMPILER ARGS...
       splitcc COMMAND ...";

const AFTER_HELP: &str = "\
Variables:
  SPLITCC_POLICY, SPLITCC_PROFILE, SPLITCC_ARCH  As the options, which outrank them
  SPLITCC_FAST=1, SPLITCC_CHECK=1, SPLITCC_JOBS  Likewise
  SPLITCC_INCREMENTAL=1, SPLITCC_PRECOMPILE=1    Likewise
  SPLITCC_CACHE_DIR                              The folder for all that splitcc remembers
  SPLITCC_DISABLE=1                              Run the command untouched, reading no policy
  SPLITCC_VERBOSE=1                              Print the final command on stderr

More examples:
  splitcc explain hipcc -g --offload-arch=gfx1100 -c kernel.hip
  make CXX=\"splitcc hipcc\"
  splitcc setup ~/.splitcc
  cmake -B build -DCMAKE_PROJECT_TOP_LEVEL_INCLUDES=$HOME/.splitcc/splitcc.cmake

Exit status:
  The compiler's own. splitcc's errors are 2, a missing compiler 127, and one that cannot run 126.
  audit, inspect, lint and explain --verify exit 1 when they find a fault.";

#[derive(Parser)]
#[command(name = "splitcc", version, about, args_override_self = true)]
#[command(before_help = "Example: splitcc run --fast -- make")]
#[command(override_usage = USAGE, after_help = AFTER_HELP)]
pub struct CommandLine {
    #[command(flatten)]
    options: Options,

    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run any build, with its compiles going through splitcc
    #[command(override_usage = "splitcc run [OPTIONS] -- COMMAND...")]
    #[command(before_help = "Example: splitcc run --fast -- make")]
    Run {
        #[command(flatten)]
        options: PolicyOptions,
    },
    /// Show what splitcc does to one command, and why
    #[command(
        override_usage = "splitcc explain [--json] [--verify] [OPTIONS] COMPILER ARGS...\n       splitcc explain [--json] [--verify] [OPTIONS] -p BUILD FILE"
    )]
    #[command(before_help = "Example: splitcc explain hipcc -O0 -g --offload-arch=gfx1100 -c kernel.hip")]
    Explain {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Also ask the real compiler (-###), and exit 1 if it disagrees
        #[arg(long)]
        verify: bool,
        /// Take FILE's command from this build folder or compile_commands.json
        #[arg(short = 'p', long, value_name = "BUILD", requires = "file")]
        database: Option<PathBuf>,
        /// With -p: a source file, or its object
        #[arg(requires = "database")]
        file: Option<PathBuf>,
        #[command(flatten)]
        options: Options,
    },
    /// Show what splitcc does to a whole project; exit 1 if a warning remains
    #[command(before_help = "Example: splitcc audit build")]
    Audit {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Also exit 1 if the build does not run splitcc, or an override matches no file
        #[arg(long)]
        strict: bool,
        #[command(flatten)]
        options: PolicyOptions,
        /// A compile_commands.json, or its folder
        path: PathBuf,
    },
    /// Show the GPU code in built files
    #[command(before_help = "Example: splitcc inspect --require gfx1100 build/app")]
    Inspect {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Exit 1 unless all of the code can run on each of these GPUs, or `native`
        #[arg(long, value_name = "LIST")]
        require: Vec<String>,
        /// Objects, libraries or programs
        #[arg(value_name = "FILE", required = true)]
        paths: Vec<PathBuf>,
    },
    /// Find per-chip #if tests that a generic target silently misses
    #[command(before_help = "Example: splitcc lint --arch gfx12-generic src")]
    Lint {
        /// The targets to check, in place of the policy's
        #[arg(long, value_name = "LIST")]
        arch: Vec<OsString>,
        /// The policy file
        #[arg(long, value_name = "FILE", value_parser = any_path())]
        policy: Option<PathBuf>,
        /// Source files or folders
        #[arg(value_name = "PATH", required = true)]
        paths: Vec<PathBuf>,
    },
    /// Show what recent compiles reused, and why they did not reuse the rest
    #[command(before_help = "Example: splitcc why kernel.hip")]
    Why {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Show only the commands of this source or output
        file: Option<PathBuf>,
    },
    /// Show or clear the store of reusable code, and its paused compilers
    #[command(before_help = "Example: splitcc cache --clear")]
    Cache {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Remove all of the stored code, and end the paused compilers
        #[arg(long)]
        clear: bool,
        /// End the paused compilers, and keep the stored code
        #[arg(long)]
        stop: bool,
        /// The policy file
        #[arg(long, value_name = "FILE", value_parser = any_path())]
        policy: Option<PathBuf>,
    },
    /// Write a commented splitcc.toml here
    #[command(before_help = "Example: splitcc init")]
    Init,
    /// Write compiler links and a CMake module
    #[command(before_help = "Example: splitcc setup ~/.splitcc")]
    Setup {
        /// The folder for bin/ and splitcc.cmake
        dir: PathBuf,
    },
    /// Print shell completions
    #[command(before_help = "Example: splitcc completions bash > splitcc.bash")]
    Completions {
        #[arg(ignore_case = true)]
        shell: Shell,
    },
    /// Print the manual page
    #[command(before_help = "Example: splitcc man > splitcc.1")]
    Man,
    /// For the CMake module: remove what the policy would now build differently
    #[command(hide = true)]
    CmakeRefresh { dir: PathBuf },
}

impl Command {
    /// Whether a word starts a subcommand or a request for help, and is no compiler's name.
    pub fn is_named_by(word: &str) -> bool {
        Self::has_subcommand(word) || ["help", "--help", "-h", "--version", "-V"].contains(&word)
    }
}
