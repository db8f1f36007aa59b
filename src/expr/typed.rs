//! An expression while it is being built.

use std::ops::{Deref, DerefMut};

use super::bind::{ANY_DECIMAL, pop, read_literal};
use super::{Expr, scalar};
use crate::error::Result;
use crate::model::{Field, Type, Value};
use crate::{bail, limits};

/// An expression with what the binder knows of it. It is boxed, as the parser recurses with many in each frame.
pub struct Typed(Box<Node>);

impl Deref for Typed {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.0
    }
}

impl DerefMut for Typed {
    fn deref_mut(&mut self) -> &mut Node {
        &mut self.0
    }
}

/// What a [`Typed`] holds.
#[derive(Clone)]
pub struct Node {
    pub expr: Expr,
    pub ty: Type,
    /// A bare literal, which takes its type from its surroundings.
    pub adapts: bool,
    /// It comes from a double past 2^53, which may be an integer that JavaScript has rounded.
    pub is_rounded: bool,
    depth: usize,
    /// Its size, as `limits::FILTER_TERMS` counts it.
    pub terms: usize,
    /// How many of its parts use Spark's session time zone.
    pub zone_uses: usize,
    /// Its name as a result of a query, or part of that name. Elsewhere it is empty.
    pub label: String,
}

/// Bounds the recursion of everything that walks the tree.
pub fn check_depth(depth: usize) -> Result<()> {
    if depth > limits::FILTER_DEPTH {
        bail!(Limit, "the filter is nested more than {} deep", limits::FILTER_DEPTH);
    }
    Ok(())
}

/// Bounds the memory of the tree.
pub fn check_terms(terms: usize) -> Result<()> {
    if terms > limits::FILTER_TERMS {
        bail!(Limit, "the filter has more than {} terms", limits::FILTER_TERMS);
    }
    Ok(())
}

fn type_bytes(ty: &Type) -> usize {
    ty.children().iter().map(|field| size_of::<Field>() + field.name.len() + type_bytes(&field.ty)).sum()
}

impl Typed {
    /// A column, or a literal whose type is settled.
    pub fn leaf(expr: Expr, ty: &Type) -> Typed {
        let bytes = if let Expr::Literal(value) = &expr { value.as_bytes().map_or(0, <[u8]>::len) } else { 0 };
        let terms = 1 + (bytes + type_bytes(ty)) / size_of::<Expr>();
        let label = String::new();
        Typed(Box::new(Node {
            expr,
            ty: ty.clone(),
            adapts: false,
            is_rounded: false,
            depth: 1,
            terms,
            zone_uses: 0,
            label,
        }))
    }

    /// A bare `NULL`.
    pub fn null() -> Typed {
        Typed::untyped(Value::Null)
    }

    /// A copy, for a form that uses its operand twice.
    pub fn repeat(&self) -> Result<Typed> {
        let copy = self.duplicate();
        if copy.terms > limits::REPEATED_TERMS {
            bail!(
                Limit,
                "the filter compares an expression of more than {} terms several times",
                limits::REPEATED_TERMS
            );
        }
        Ok(copy)
    }

    /// A copy, whose terms count its lists and patterns too, as the length of the text no longer bounds those.
    pub fn duplicate(&self) -> Typed {
        let mut members = self.label.len() / size_of::<Expr>();
        self.expr.walk(&mut |part| match part {
            Expr::In(_, values) => members += values.iter().map(Value::memory_size).sum::<usize>() / size_of::<Expr>(),
            Expr::Like(_, pattern) => members += pattern.length() / 8,
            _ => {}
        });
        let mut copy = Typed(self.0.clone());
        copy.terms += members;
        copy
    }

    /// The same, under another name.
    pub fn with_label(mut self, label: String) -> Typed {
        self.label = label;
        self
    }

    /// The tree alone.
    pub fn into_expr(self) -> Expr {
        self.0.expr
    }

    /// A bare literal, which may yet [`Typed::adapt`].
    pub fn untyped(value: Value) -> Typed {
        let ty = match value {
            Value::Bool(_) => Type::Boolean,
            Value::Int(_) => Type::Long,
            Value::Decimal(..) => ANY_DECIMAL,
            Value::Float(_) => Type::Double,
            Value::Str(_) => Type::String,
            _ => Type::Void,
        };
        Typed::leaf(Expr::Literal(value), &ty).into_bare()
    }

    /// A node over `parts`. One over literals alone is evaluated now, so that it can prune.
    pub fn node(parts: Vec<Typed>, ty: Type, build: &dyn Fn(Vec<Expr>) -> Expr) -> Result<Typed> {
        let depth = 1 + parts.iter().map(|part| part.depth).max().unwrap_or(0);
        let terms = 1 + parts.iter().map(|part| part.terms).sum::<usize>();
        check_depth(depth)?;
        let constant = parts.iter().all(|part| part.literal().is_some());
        let adapts = ty.is_number() && parts.iter().all(|part| part.adapts);
        let zone_uses = parts.iter().map(|part| part.zone_uses).sum();
        // Beside a float from a row, a rounded number is just another float.
        let has_real_float =
            parts.iter().any(|part| part.ty.is_float() && part.literal().is_none() && !part.is_rounded);
        let is_rounded = ty.is_float() && !has_real_float && parts.iter().any(|part| part.is_rounded);

        let expr = build(parts.into_iter().map(Typed::into_expr).collect());
        if constant {
            // It keeps its depth and its terms, or a short filter could make and copy long texts without end.
            let literal = Typed::leaf(Expr::Literal(scalar::evaluate(&expr, &|_| Value::Null)?), &ty);
            let terms = literal.terms.max(terms - 1);
            return Ok(Typed(Box::new(Node { adapts, is_rounded, depth, terms, zone_uses, ..*literal.0 })));
        }
        Ok(Typed(Box::new(Node { expr, ty, adapts: false, is_rounded, depth, terms, zone_uses, label: String::new() })))
    }

    /// [`Typed::node`] with this as its only part.
    pub fn wrap(self, ty: Type, build: &dyn Fn(Box<Expr>) -> Expr) -> Result<Typed> {
        Typed::node(vec![self], ty, &|mut parts| build(pop(&mut parts)))
    }

    /// The same, with a type that its surroundings no longer change.
    pub fn into_fixed(mut self) -> Typed {
        self.adapts = false;
        self
    }

    /// The same literal, which may yet [`Typed::adapt`].
    pub fn into_bare(mut self) -> Typed {
        self.adapts = true;
        self
    }

    /// Its value, if it is a literal in the text and not one that was computed from others.
    pub fn written_literal(&self) -> Option<&Value> {
        self.literal().filter(|_| self.depth == 1)
    }

    /// Refuses a rounded number where `ty` tells apart the integers that it may stand for.
    pub fn check_storable_as(&self, ty: &Type) -> Result<()> {
        if self.is_rounded && matches!(ty, Type::Long | Type::Decimal { .. }) {
            let kind = if *ty == Type::Long { "long" } else { "decimal" };
            bail!(
                InvalidArgument,
                "a number past 2^53 may have been rounded, so it cannot stand for a {kind}; give a bigint or a string"
            );
        }
        Ok(())
    }

    /// Its value, if it is the same for every row.
    pub fn literal(&self) -> Option<&Value> {
        if let Expr::Literal(value) = &self.expr { Some(value) } else { None }
    }

    /// Refuses anything but a boolean or a null.
    pub fn into_condition(self) -> Result<Typed> {
        if !matches!(self.ty, Type::Boolean | Type::Void) {
            bail!(InvalidArgument, "expected a condition but found a value of type {}", self.ty);
        }
        Ok(self)
    }

    /// Lets a bare literal take the type `due`. A number stays exact unless that is a float.
    pub fn adapt(self, due: &Type) -> Result<Typed> {
        let value = match self.literal().filter(|_| self.adapts) {
            Some(Value::Str(text)) if !matches!(due, Type::String | Type::Void) => read_literal(text, due)?,
            Some(number) if self.ty.is_number() && due.is_float() => read_literal(&number.to_string(), due)?,
            _ => return Ok(self),
        };
        let mut adapted = Typed::leaf(Expr::Literal(value), due);
        adapted.is_rounded = self.is_rounded;
        Ok(adapted)
    }
}
