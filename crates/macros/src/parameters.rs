//! Questions about a struct's type parameters, answered from its syntax.

use syn::visit::{self, Visit};
use syn::visit_mut::{self, VisitMut};
use syn::{Generics, Ident, Path, Type, TypeParam, TypeParamBound, WherePredicate};

/// Whether `ty` has a path that starts with `name`, such as `H` or `H::Name`.
pub(crate) fn mentions(ty: &Type, name: &Ident) -> bool {
    struct Search<'a> {
        name: &'a Ident,
        found: bool,
    }
    impl Visit<'_> for Search<'_> {
        fn visit_path(&mut self, path: &Path) {
            self.found |= path.leading_colon.is_none() && path.segments[0].ident == *self.name;
            visit::visit_path(self, path);
        }
    }
    let mut search = Search { name, found: false };
    search.visit_type(ty);
    search.found
}

/// Whether a bound, in place or after `where`, makes `parameter` an element type or mesh axes.
pub(crate) fn holds_no_axis(parameter: &TypeParam, generics: &Generics) -> bool {
    let is_parameter =
        |ty: &Type| matches!(ty, Type::Path(ty) if ty.path.is_ident(&parameter.ident));
    let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    let further = predicates.filter_map(|predicate| match predicate {
        WherePredicate::Type(on) if is_parameter(&on.bounded_ty) => Some(&on.bounds),
        _ => None,
    });
    parameter.bounds.iter().chain(further.flatten()).any(|bound| {
        let TypeParamBound::Trait(bound) = bound else { return false };
        let elements =
            ["Element", "Number", "Float", "WideFloat", "Bitwise", "Integer", "Unsigned"];
        let mut names = elements.iter().chain(&["MeshAxis", "MeshAxes"]);
        bound.path.segments.last().is_some_and(|last| names.any(|name| last.ident == name))
    })
}

/// `generics` with each parameter in `old` replaced by the one in `new`, in bounds too.
pub(crate) fn renamed(generics: &Generics, old: &[&Ident], new: &[Ident]) -> Generics {
    struct Rename<'a> {
        old: &'a [&'a Ident],
        new: &'a [Ident],
    }
    impl Rename<'_> {
        fn rename(&self, name: &mut Ident) {
            if let Some(position) = self.old.iter().position(|old| **old == *name) {
                name.clone_from(&self.new[position]);
            }
        }
    }
    impl VisitMut for Rename<'_> {
        fn visit_type_param_mut(&mut self, parameter: &mut TypeParam) {
            self.rename(&mut parameter.ident);
            visit_mut::visit_type_param_mut(self, parameter);
        }
        fn visit_path_mut(&mut self, path: &mut Path) {
            if path.leading_colon.is_none() {
                self.rename(&mut path.segments[0].ident);
            }
            visit_mut::visit_path_mut(self, path);
        }
    }
    let mut generics = generics.clone();
    Rename { old, new }.visit_generics_mut(&mut generics);
    generics
}
