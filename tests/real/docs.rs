pub fn register(_: &mut crate::Suite) {}
