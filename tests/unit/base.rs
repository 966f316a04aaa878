//! Unit tests of `base`, with a module for each of its own.

mod text {
    use crate::base::text::*;

    #[test]
    fn quotes_only_what_a_shell_would_change() {
        let words = ["a=b", "-DA=1", "", "it's", "~", "{a,b}", "#x"];
        assert_eq!(shown(words), r"'a=b' -DA=1 '' 'it'\''s' '~' '{a,b}' '#x'");
    }

    #[test]
    fn suggests_only_close_names() {
        assert_eq!(nearest("devcie", ["host", "device"]), Some("device"));
        assert_eq!(nearest("colour", ["host", "device"]), None);
    }

    #[test]
    fn cited_text_stays_on_one_line() {
        assert_eq!(cite("a\nb\x1b"), r"`a\nb\u{1b}`");
        assert_eq!(cite(&"x".repeat(999)).chars().count(), 83);
    }
}
