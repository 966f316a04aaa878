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

mod freestanding {
    use crate::base::freestanding::*;

    #[test]
    fn each_structure_is_laid_out_as_in_libc() {
        use core::mem::offset_of;
        macro_rules! compare {
        ($($name:ident: $($field:ident)+;)+) => {
            $($(assert_eq!(offset_of!($name, $field), offset_of!(libc::$name, $field), stringify!($field));)+)+
        };
    }
        compare! {
            stat: st_dev st_ino st_size st_mtime st_mtime_nsec;
            statx: stx_nlink stx_mode stx_ino stx_size stx_ctime stx_mtime stx_dev_major stx_dev_minor;
            sigaction: sa_sigaction sa_mask sa_flags sa_restorer;
        }
        assert_eq!(size_of::<statx>(), size_of::<libc::statx>());
        assert_eq!(size_of::<siginfo_t>(), size_of::<libc::siginfo_t>());
    }
}
