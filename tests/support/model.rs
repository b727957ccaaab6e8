//! Computes a model's tensors on the host, and writes the run that a framework's launches would have left.

use super::written::{Written, queue};
use gputap_format::figures::Sums;
use gputap_format::hash::Hash;
use gputap_format::index::{self, Buffer, Event, Forms, LastWrite, Layout, Phase, Place, Role, TypeSource};
use std::collections::HashMap;
use std::path::Path;

#[derive(Clone)]
pub struct Tensor {
    /// With the last index running fastest.
    pub values: Vec<f32>,
    pub shape: Vec<u64>,
    /// Its values are rounded to that type.
    pub is_bf16: bool,
    pub name: Option<String>,
    offset: u64,
    last_write: LastWrite,
}

pub struct Model {
    pub written: Written,
    /// Those of the next launches.
    pub module: String,
    pub phase: Phase,
    /// What a backward node runs.
    pub inner_operator: Option<String>,
    pub is_tuning: bool,
    pub is_bf16: bool,
    /// Otherwise the tensors are measured.
    dumps: bool,
    forms: Forms,
    places: HashMap<Place, u32>,
    /// Where the next tensor goes in the pool.
    pub used_bytes: u64,
}

impl Model {
    pub fn new(run: &Path, rank: Option<u32>, dumps: bool) -> Self {
        let setting = if dumps { ("GPUTAP_DUMP".into(), "*".into()) } else { ("GPUTAP_VALUES".into(), "on".into()) };
        let info = index::Process {
            host: "node".into(),
            pid: rank.unwrap_or(0),
            rank,
            settings: [setting].into(),
            ..Default::default()
        };
        let mut written = Written::with(run, info);
        written.event(Event::StepsCounted);
        let (module, forms, places) = Default::default();
        Self {
            written,
            module,
            phase: Phase::Forward,
            inner_operator: None,
            is_tuning: false,
            is_bf16: false,
            dumps,
            forms,
            places,
            used_bytes: 0,
        }
    }

    pub fn upload(&mut self, name: Option<String>, shape: &[u64], values: Vec<f32>) -> Tensor {
        let offset = self.used_bytes;
        self.used_bytes += 4 * values.len() as u64;
        let last_write = LastWrite::Call("cuMemcpyHtoDAsync_v2".into());
        Tensor { values, shape: shape.into(), is_bf16: false, name, offset, last_write }
    }

    /// One launch, with a new tensor as its result.
    pub fn launch(&mut self, operator: &str, inputs: &[&Tensor], shape: &[u64], mut values: Vec<f32>) -> Tensor {
        values.iter_mut().filter(|_| self.is_bf16).for_each(|value| *value = half::bf16::from_f32(*value).into());
        let result =
            Tensor { is_bf16: self.is_bf16, last_write: LastWrite::Nothing, ..self.upload(None, shape, values) };
        let operands =
            Vec::from_iter(inputs.iter().map(|input| (*input, Role::Read)).chain([(&result, Role::Written)]));
        let last_write = self.record(operator, &operands);
        Tensor { last_write, ..result }
    }

    /// One launch that changes a tensor in place.
    pub fn update(&mut self, operator: &str, target: &mut Tensor, input: &Tensor, change: impl Fn(f32, f32) -> f32) {
        target.values.iter_mut().zip(&input.values).for_each(|(value, other)| *value = change(*value, *other));
        target.last_write = self.record(operator, &[(target, Role::Both), (input, Role::Read)]);
    }

    fn record(&mut self, operator: &str, operands: &[(&Tensor, Role)]) -> LastWrite {
        let (phase, module, is_tuning) = (Some(self.phase), Some(self.module.clone()), self.is_tuning);
        let place = Place { phase, module, operator: Some(format!("aten::{operator}")), is_tuning, ..Place::default() };
        let place = Place { inner_operator: self.inner_operator.clone(), ..place };
        let id = self.places.len() as u32 + 1;
        self.written.tag.place = *self.places.entry(place.clone()).or_insert(id);
        if self.written.tag.place == id {
            self.written.event(Event::Place { id, place });
        }
        let kernel = format!("{operator}_kernel<{}>", if self.is_bf16 { "bf16" } else { "float" });
        let launched = self.written.launch(&kernel, queue(1), None);
        let launch =
            index::Launch { number: launched.number, kernel: launched.kernel, tag: launched.tag, ..Default::default() };
        let buffers =
            Vec::from_iter(operands.iter().zip(0..).map(|(operand, arg)| self.buffer(launch.number, arg, *operand)));
        let events: Vec<_> = if self.dumps {
            [Event::Launch(launch)].into_iter().chain(buffers.into_iter().map(Event::Buffer)).collect()
        } else {
            let (form, line) = self.forms.encode(launch, buffers);
            form.map(|form| Event::Form(form.into())).into_iter().chain([Event::Measured(line)]).collect()
        };
        events.into_iter().for_each(|event| self.written.event(event));
        LastWrite::Launch(launched.number)
    }

    fn buffer(&self, launch: u64, arg: u32, (tensor, role): (&Tensor, Role)) -> Buffer {
        let elemsize = if tensor.is_bf16 { 2 } else { 4 };
        let bytes =
            Vec::from_iter(tensor.values.iter().flat_map(|value| value.to_le_bytes().into_iter().skip(4 - elemsize)));
        let mut buffer = Buffer {
            launch,
            arg,
            memory: "mem1".into(),
            offset: tensor.offset,
            bytes: bytes.len() as u64,
            element: if tensor.is_bf16 { "bf16" } else { "f32" }.parse().ok(),
            type_source: Some(TypeSource::Framework),
            layout: Some(Layout { shape: tensor.shape.clone(), strides: Vec::new() }),
            tensor: tensor.name.clone(),
            role,
            width: tensor.values.len() as u64,
            height: 1,
            elemsize: elemsize as u32,
            last_write: tensor.last_write.clone(),
            ..Buffer::default()
        };
        if self.dumps {
            buffer.parts = vec![self.written.write_dump(&buffer, &bytes)];
        } else if role != Role::Read || !matches!(tensor.last_write, LastWrite::Launch(_)) {
            let mut sums = Sums::default();
            (0..).zip(&tensor.values).for_each(|(index, value)| sums.add(index, (*value).into()));
            buffer.figures = Some(sums.finish(Default::default()).into());
        }
        Buffer { hash: (self.dumps || buffer.figures.is_some()).then(|| Hash::of(&bytes)), ..buffer }
    }
}
