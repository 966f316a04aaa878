//! Offload bundles made by hand, for the faults that no compiler will write.

use std::io::Write;

/// The least that passes for device code of any chip: bitcode with an empty module.
pub const CODE: &[u8] = b"BC\xc0\xde\x21\x0c\0\0\x01\0\0\0\0\0\0\0";

pub fn plain(targets: &[&str], image: &[u8]) -> Vec<u8> {
    let ids: Vec<String> =
        targets.iter().map(|target| format!("hipv4-amdgcn-amd-amdhsa--{target}")).collect();
    let header = 32 + ids.iter().map(|id| 24 + id.len()).sum::<usize>();
    let mut bytes = [b"__CLANG_OFFLOAD_BUNDLE__", &(ids.len() as u64).to_le_bytes()[..]].concat();
    for (index, id) in ids.iter().enumerate() {
        bytes.extend(
            [header + index * image.len(), image.len(), id.len()]
                .map(|number| (number as u64).to_le_bytes())
                .concat(),
        );
        bytes.extend(id.bytes());
    }
    [bytes, image.repeat(ids.len())].concat()
}

/// Wraps `bundle` in zlib for version 1, and zstd after. The header claims that it expands to `claimed`.
pub fn compressed(version: u16, bundle: &[u8], claimed: u64) -> Vec<u8> {
    let stream = if version == 1 {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bundle).unwrap();
        encoder.finish().unwrap()
    } else {
        zstd::encode_all(bundle, 1).unwrap()
    };
    let sizes = match version {
        1 => (claimed as u32).to_le_bytes().to_vec(),
        2 => [24 + stream.len() as u32, claimed as u32].map(u32::to_le_bytes).concat(),
        _ => [32 + stream.len() as u64, claimed].map(u64::to_le_bytes).concat(),
    };
    [b"CCOB", &version.to_le_bytes()[..], &u16::from(version > 1).to_le_bytes(), &sizes, &[0; 8], &stream]
        .concat()
}
