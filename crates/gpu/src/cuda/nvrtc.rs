//! Compiling kernel text with NVRTC, which needs no card, and checking the arithmetic that comes out.

use std::ffi::{CString, c_char};
use std::sync::LazyLock;

use cudarc::nvrtc::{result, sys};

/// Without these, NVRTC fuses products with sums.
pub(super) const EXACT: [&str; 4] =
    ["--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true"];

/// What NVRTC makes of a text.
#[derive(Debug)]
pub struct Compiled {
    /// The portable assembly.
    pub ptx: String,
    /// The machine code. A driver may be too old for the assembly, but takes this.
    pub cubin: Vec<u8>,
    /// What the assembler reports, registers and spills among it.
    pub log: String,
}

/// The major and the minor version.
///
/// # Errors
/// If NVRTC 12 or later cannot be loaded.
pub fn version() -> Result<(i32, i32), String> {
    static VERSION: LazyLock<Option<(i32, i32)>> = LazyLock::new(|| {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: loading runs only the library's own initialisers, and then it stores two numbers.
        let is_there = unsafe {
            sys::is_culib_present() && sys::nvrtcVersion(&mut major, &mut minor).result().is_ok()
        };
        (is_there && major >= 12).then_some((major, minor))
    });
    VERSION.ok_or_else(|| {
        "NVRTC 12 (libnvrtc) cannot be loaded; it comes with the CUDA toolkit or PyPI's nvidia-cuda-nvrtc-cu12, \
         and its folder must be in LD_LIBRARY_PATH"
            .to_owned()
    })
}

/// Compiles `text` for an `architecture` such as 90.
///
/// # Errors
/// The compiler's complaint, or as [`version`].
pub fn compile(text: &str, architecture: u32) -> Result<Compiled, String> {
    compile_with(text, architecture, &EXACT)
}

fn compile_with(text: &str, architecture: u32, arithmetic: &[&str]) -> Result<Compiled, String> {
    struct Program(sys::nvrtcProgram);
    impl Drop for Program {
        fn drop(&mut self) {
            // SAFETY: it was created, and is destroyed only here.
            let _ = unsafe { result::destroy_program(self.0) };
        }
    }
    version()?;
    let words = |error: result::NvrtcError| format!("{:?}", error.0);
    let string = |text: Vec<c_char>| {
        String::from_utf8_lossy(bytemuck::cast_slice(&text)).trim_end_matches('\0').to_owned()
    };
    let text = CString::new(text).map_err(|_| "it has a NUL character")?;
    let program = Program(result::create_program(&text, None).map_err(words)?);
    let target = format!("--gpu-architecture=sm_{architecture}");
    let options =
        [arithmetic, &[&target, "--disable-warnings", "--ptxas-options=--verbose"]].concat();
    // SAFETY: the program lives, and the image is copied to as many bytes as NVRTC says that it has.
    unsafe {
        let outcome = result::compile_program(program.0, &options);
        let log = string(result::get_program_log(program.0).map_err(words)?);
        outcome.map_err(|error| format!("{}: {log}", words(error)))?;
        let mut size = 0;
        sys::nvrtcGetCUBINSize(program.0, &mut size).result().map_err(words)?;
        let mut cubin = vec![0_u8; size];
        sys::nvrtcGetCUBIN(program.0, cubin.as_mut_ptr().cast()).result().map_err(words)?;
        Ok(Compiled { ptx: string(result::get_ptx(program.0).map_err(words)?), cubin, log })
    }
}

impl Compiled {
    /// The first instruction that flushes, approximates, or leaves the assembler free to fuse it.
    pub fn inexact_instruction(&self) -> Option<&str> {
        self.ptx.split_whitespace().find(|word| {
            let has = |wanted: &[&str]| word.split('.').any(|piece| wanted.contains(&piece));
            let rounds = has(&["add", "sub", "mul", "div", "fma", "mad", "sqrt", "rcp"]);
            has(&["f32", "f64"]) && (has(&["ftz", "approx", "full"]) || (rounds && !has(&["rn"])))
        })
    }

    /// The registers of each item, and the bytes that are stored for lack of more.
    pub fn registers_and_spills(&self) -> Option<(usize, usize)> {
        let before = |words: &str| self.log.split_once(words)?.0.rsplit(' ').next()?.parse().ok();
        before(" registers").zip(before(" bytes spill stores"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_lax_option_shows_in_the_assembly() {
        if !crate::needs::is_met(version()) {
            return;
        }
        let text = "extern \"C\" __global__ void k(float *x) { x[0] = sqrt(x[1] * x[2] + x[3]) / x[4] + x[5]; }";
        assert_eq!(compile(text, 90).unwrap().inexact_instruction(), None);
        for (place, lax) in ["--fmad=true", "--ftz=true", "--prec-div=false", "--prec-sqrt=false"]
            .into_iter()
            .enumerate()
        {
            let mut options = EXACT;
            options[place] = lax;
            assert!(
                compile_with(text, 90, &options).unwrap().inexact_instruction().is_some(),
                "{lax}"
            );
        }
    }

    #[test]
    fn spills_are_read_from_the_report() {
        if !crate::needs::is_met(version()) {
            return;
        }
        let text = "extern \"C\" __global__ __launch_bounds__(1024, 2) void k(volatile float *x) { float v[99];
            _Pragma(\"unroll\") for (int i = 0; i < 99; i++) v[i] = x[i];
            _Pragma(\"unroll\") for (int i = 0; i < 99; i++) x[i] = v[98 - i]; }";
        let (registers, spills) = compile(text, 90).unwrap().registers_and_spills().unwrap();
        assert!(registers == 32 && spills > 0, "{registers} {spills}");
    }
}
