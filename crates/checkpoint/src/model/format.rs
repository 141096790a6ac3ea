//! The formats, by name.

use std::fmt;

macro_rules! formats {
    ($($(#[$doc:meta])* $format:ident $name:literal;)*) => {
        /// A way to store a checkpoint.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Format {
            $($(#[$doc])* $format,)*
        }

        impl Format {
            /// Every format.
            pub const ALL: &[Format] = &[$(Format::$format),*];

            /// Its name on the command line.
            pub const fn name(self) -> &'static str {
                match self { $(Format::$format => $name,)* }
            }
        }
    };
}
formats! {
    /// Our own: safetensors files and a manifest.
    Isoshard "isoshard";
    /// One safetensors file.
    Safetensors "safetensors";
    /// A Hugging Face folder: safetensors or `torch.save` files, and their index.
    HuggingFace "hf";
    /// One file of `torch.save`.
    Torch "torch";
    /// PyTorch's distributed checkpoint.
    Dcp "dcp";
    /// Its variant in safetensors files.
    DcpSafetensors "dcp-safetensors";
    /// A file of `DTensor`s for each rank.
    DTensor "dtensor";
    /// DeepSpeed's ZeRO stage 1, with or without AutoTP.
    Zero1 "zero1";
    /// DeepSpeed's ZeRO stage 2, with or without AutoTP.
    Zero2 "zero2";
    /// DeepSpeed's ZeRO stage 3.
    Zero3 "zero3";
    /// DeepSpeed's universal checkpoint.
    Universal "universal";
    /// Llama's `consolidated.NN.pth` files.
    Llama "llama";
    /// Megatron's `mp_rank_NN` folders.
    Megatron "megatron";
    /// A file for each tensor-parallel rank, split as a rules file says.
    TensorParallel "tp";
}

impl Format {
    /// Whether a checkpoint of this format is a folder, rather than one file.
    pub const fn is_folder(self) -> bool {
        !matches!(self, Format::Safetensors | Format::Torch)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
