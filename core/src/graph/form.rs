//! Stand-ins for arrays, so that one program serves all that are alike.

use super::count::{Counting, Live};
use super::{Array, Columns, Element, Graph};
use crate::Result;

/// All that the ops on an array depend on, but for its memory and its number of rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Form {
    columns: Columns,
    counting: Option<Counting>,
    /// The earlier array of the call that is other columns of the same rows. Kernels reach both through one slot.
    beside: Option<usize>,
}

impl Form {
    pub(super) fn of(array: &Array, beside: Option<usize>) -> Self {
        Self { columns: array.layout(), counting: array.live.as_ref().map(|live| live.form), beside }
    }

    pub fn of_all(arrays: &[Option<&Array>]) -> Vec<Option<Self>> {
        let form = |(index, array): (usize, &Option<&Array>)| {
            let array = (*array)?;
            let beside = arrays[..index].iter().position(|other| other.is_some_and(|other| is_beside(other, array)));
            Some(Self::of(array, beside))
        };
        arrays.iter().enumerate().map(form).collect()
    }
}

fn is_beside(a: &Array, b: &Array) -> bool {
    let (own, theirs) = (a.layout().range(), b.layout().range());
    (a.view(), a.layout().stride(), a.element()) == (b.view(), b.layout().stride(), b.element())
        && (own.end <= theirs.start || theirs.end <= own.start)
}

impl Graph {
    /// Inputs of one row that have these forms.
    pub(crate) fn stand_ins(&self, forms: &[Option<Form>]) -> Result<Vec<Option<Array>>> {
        let mut arrays: Vec<Option<Array>> = Vec::new();
        for form in forms {
            let stand_in = |&form: &Form| match form.beside.and_then(|index| arrays[index].clone()) {
                Some(rows) => self.stand_in(rows, form),
                None => self.stand_in(self.input_of(Element::U32, 1, form.columns.stride() as usize)?, form),
            };
            arrays.push(form.as_ref().map(stand_in).transpose()?);
        }
        Ok(arrays)
    }

    /// A view of the whole `rows` that has this form.
    pub(super) fn stand_in(&self, rows: Array, Form { columns, counting, .. }: Form) -> Result<Array> {
        let mut array = rows.with_layout(columns);
        array.live =
            counting.map(|form| self.device().zeros("a count", 1).map(|word| Live { word, form })).transpose()?;
        Ok(array)
    }
}
