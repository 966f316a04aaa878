//! What one side of a build gets: an optimisation level and an amount of debug info. Also how many
//! device passes run at once.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Opt {
    O0,
    O1,
    O2,
    O3,
    Os,
    Oz,
    Og,
    Ofast,
}

impl Opt {
    /// Reads what follows `-O`. Every number above 3 is level 3.
    pub fn from_suffix(suffix: &[u8]) -> Option<Self> {
        Some(match suffix {
            b"s" => Self::Os,
            b"z" => Self::Oz,
            b"g" => Self::Og,
            b"fast" => Self::Ofast,
            _ if !suffix.iter().all(u8::is_ascii_digit) => return None,
            _ => match str::from_utf8(suffix).ok()?.parse::<u32>().ok()? {
                0 => Self::O0,
                1 => Self::O1,
                2 => Self::O2,
                _ => Self::O3,
            },
        })
    }

    pub fn suffix(self) -> &'static str {
        match self {
            Self::O0 => "0",
            Self::O1 => "1",
            Self::O2 => "2",
            Self::O3 => "3",
            Self::Os => "s",
            Self::Oz => "z",
            Self::Og => "g",
            Self::Ofast => "fast",
        }
    }
}

impl fmt::Display for Opt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "-O{}", self.suffix())
    }
}

impl Serialize for Opt {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.suffix())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DebugInfo {
    None,
    Lines,
    Full,
}

impl fmt::Display for DebugInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "no debug info",
            Self::Lines => "line tables",
            Self::Full => "full debug info",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Settings {
    pub opt: Opt,
    pub debug: DebugInfo,
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", self.opt, self.debug)
    }
}

/// How many of a command's jobs may run at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Jobs {
    /// As many as the machine has room for.
    Auto,
    Count(usize),
}

impl Jobs {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        match text.trim().parse() {
            Ok(count @ 1..=4096) => Ok(Self::Count(count)),
            _ if text.trim().eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            _ => anyhow::bail!(
                "{} is not a number of jobs; write auto, or a number from 1 to 4096",
                crate::base::text::cite(text)
            ),
        }
    }
}

impl fmt::Display for Jobs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("as many at once as there are free cores"),
            Self::Count(1) => f.write_str("one at a time"),
            Self::Count(count) => write!(f, "up to {count} at once"),
        }
    }
}

/// The policy's `[cache]` table.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CacheLimits {
    /// The most bytes that the store may take.
    pub size: u64,
    /// The most bytes that paused compilers may hold. `None` leaves it to the machine's size.
    pub memory: Option<u64>,
    pub idle_seconds: u64,
}
