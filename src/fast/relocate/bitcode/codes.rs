//! The ids of blocks and the codes of records, under the names that LLVM's `LLVMBitCodes.h` gives them.

pub const MODULE_BLOCK_ID: u64 = 8;
pub const CONSTANTS_BLOCK_ID: u64 = 11;
pub const FUNCTION_BLOCK_ID: u64 = 12;
pub const VALUE_SYMTAB_BLOCK_ID: u64 = 14;
pub const METADATA_BLOCK_ID: u64 = 15;
pub const METADATA_ATTACHMENT_ID: u64 = 16;
pub const TYPE_BLOCK_ID_NEW: u64 = 17;
pub const METADATA_KIND_BLOCK_ID: u64 = 22;
pub const STRTAB_BLOCK_ID: u64 = 23;
/// A summary of the module for linkers, which adds nothing to it.
pub const SYMTAB_BLOCK_ID: u64 = 25;

pub const MODULE_CODE_ASM: u64 = 4;
pub const MODULE_CODE_GLOBALVAR: u64 = 7;
pub const MODULE_CODE_FUNCTION: u64 = 8;
pub const MODULE_CODE_VSTOFFSET: u64 = 13;
pub const MODULE_CODE_ALIAS: u64 = 14;
pub const MODULE_CODE_IFUNC: u64 = 15;
pub const MODULE_CODE_SOURCE_FILENAME: u64 = 16;
pub const MODULE_CODE_HASH: u64 = 17;

pub const CST_CODE_SETTYPE: u64 = 1;
pub const CST_CODE_INTEGER: u64 = 4;
pub const CST_CODE_INLINEASM_OLD: u64 = 18;
pub const CST_CODE_INLINEASM_OLD2: u64 = 23;
pub const CST_CODE_INLINEASM_OLD3: u64 = 28;
pub const CST_CODE_INLINEASM: u64 = 30;

pub const FUNC_CODE_DEBUG_LOC: u64 = 35;
pub const TYPE_CODE_STRUCT_NAME: u64 = 19;
pub const VST_CODE_FNENTRY: u64 = 3;

pub const METADATA_VALUE: u64 = 2;
pub const METADATA_NODE: u64 = 3;
pub const METADATA_NAME: u64 = 4;
pub const METADATA_KIND: u64 = 6;
pub const METADATA_LOCATION: u64 = 7;
pub const METADATA_NAMED_NODE: u64 = 10;
pub const METADATA_FILE: u64 = 16;
pub const METADATA_DERIVED_TYPE: u64 = 17;
pub const METADATA_COMPOSITE_TYPE: u64 = 18;
pub const METADATA_COMPILE_UNIT: u64 = 20;
pub const METADATA_SUBPROGRAM: u64 = 21;
pub const METADATA_LEXICAL_BLOCK: u64 = 22;
pub const METADATA_LEXICAL_BLOCK_FILE: u64 = 23;
pub const METADATA_GLOBAL_VAR: u64 = 27;
pub const METADATA_LOCAL_VAR: u64 = 28;
pub const METADATA_IMPORTED_ENTITY: u64 = 31;
pub const METADATA_STRINGS: u64 = 35;
pub const METADATA_GLOBAL_DECL_ATTACHMENT: u64 = 36;
pub const METADATA_INDEX_OFFSET: u64 = 38;
pub const METADATA_INDEX: u64 = 39;
pub const METADATA_LABEL: u64 = 40;
