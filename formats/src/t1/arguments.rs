//! Converts the arguments and reference arguments of a T1 kernel.

use benchfleet_shared::validation::ValidationError;
use serde_json::{Map, Value, json};

use super::{Converter, JsonSection, parenthesise_expression};

/// Returns the element type of the T1 type `name`, and its number of lanes, such as 4 for `float4`.
fn parse_element_type(name: &str) -> Option<(&'static str, u32)> {
    let parse_scalar = |name: &str| {
        Some(match name.trim_end_matches("_t") {
            "int8" | "char" => "i8",
            "int16" | "short" => "i16",
            "int32" | "int" => "i32",
            "int64" | "long" => "i64",
            "uint8" | "uchar" | "bool" => "u8",
            "uint16" | "ushort" => "u16",
            "uint32" | "uint" => "u32",
            "uint64" | "ulong" => "u64",
            "half" => "f16",
            "float" | "float32" => "f32",
            "double" | "float64" => "f64",
            _ => return None,
        })
    };
    let parse_vector = |lane_count: u32| Some((parse_scalar(name.strip_suffix(&lane_count.to_string())?)?, lane_count));
    parse_scalar(name).map(|element| (element, 1)).or_else(|| [2, 4, 8, 16].into_iter().find_map(parse_vector))
}

impl Converter {
    fn convert_fill(&self, argument: &mut JsonSection, arg: &mut Value) -> Result<(), ValidationError> {
        let fill_type = argument.take_optional::<String>("FillType")?;
        let fill_value = argument.take_expression("FillValue")?;
        arg["fill"] = match fill_type.as_deref() {
            None | Some("Constant") => fill_value.unwrap_or("0".into()).into(),
            Some("Random") => {
                if let Some(maximum) = fill_value {
                    arg["range"] = json!([0, maximum]);
                }
                if let Some(seed) = argument.take_optional::<u32>("RandomSeed")? {
                    arg["seed"] = seed.into();
                }
                "random".into()
            }
            Some("Generator") => self.translate_expression(&argument.take_required::<String>("DataSource")?).into(),
            Some("BinaryRaw") => json!({"file": argument.take_required::<String>("DataSource")?}),
            Some(other) => {
                return Err(argument.create_error("FillType", format!("{other} is not supported; use BinaryRaw")));
            }
        };
        Ok(())
    }

    /// Returns the converted argument, and whether it is passed to the kernel.
    fn convert_argument(
        &self,
        argument: &mut JsonSection,
        name: &str,
        is_opencl: bool,
    ) -> Result<(Value, bool), ValidationError> {
        let type_name: String = argument.take_required("Type")?;
        let memory_type: String = argument.take_required("MemoryType")?;
        let supported_type =
            parse_element_type(&type_name).filter(|(_, lane_count)| *lane_count == 1 || memory_type != "Scalar");
        let (element, lane_count) = supported_type.ok_or_else(|| {
            argument.create_error("Type", format!("a {memory_type} of `{type_name}` is not supported"))
        })?;
        let mut arg = json!({"type": element});
        if memory_type == "Scalar" {
            let value = argument
                .take_expression("FillValue")?
                .ok_or_else(|| argument.create_error("FillValue", "the key is missing"))?;
            argument.entries.retain(|key, value| key != "FillType" || value != "Constant");
            arg["value"] = self.translate_expression(&value).into();
            return Ok((arg, true));
        } else if memory_type != "Vector" && (memory_type != "Symbol" || is_opencl) {
            return Err(argument.create_error(
                "MemoryType",
                format!("{memory_type} is not supported; see `shared_memory` and `symbol`"),
            ));
        }
        let size = self.translate_expression(
            &argument.take_expression("Size")?.ok_or_else(|| argument.create_error("Size", "the key is missing"))?,
        );
        arg["len"] =
            if lane_count == 1 { size } else { format!("{} * {lane_count}", parenthesise_expression(&size)) }.into();
        self.convert_fill(argument, &mut arg)?;
        // Kernel Tuner passes such a buffer, and copies it to the symbol too.
        let is_constant = argument.entries.get("MemType").is_some_and(|kind| kind == "Constant");
        argument.entries.retain(|key, _| key != "MemType" || !is_constant);
        if memory_type == "Symbol" || (is_constant && !is_opencl) {
            arg["symbol"] = name.into();
        }
        Ok((arg, memory_type == "Vector"))
    }

    /// Converts all arguments, and returns the names of those that are passed to the kernel.
    pub(super) fn convert_arguments(
        &mut self,
        kernel: &mut JsonSection,
        is_opencl: bool,
    ) -> Result<Vec<String>, ValidationError> {
        let mut args = Map::new();
        let mut passed_names = Vec::new();
        let mut declared_outputs = Vec::new();
        let mut writable_names = Vec::new();
        for (index, mut argument) in kernel.take_sections("Arguments")?.into_iter().enumerate() {
            let name = argument.take_optional("Name")?.unwrap_or(format!("arg{index}"));
            let (arg, is_passed) = self.convert_argument(&mut argument, &name, is_opencl)?;
            let access = argument.take_optional::<String>("AccessType")?.filter(|_| arg.get("len").is_some());
            let is_declared_output =
                argument.take_expression("Output")?.is_some_and(|flag| flag == "1" || flag == "true");
            if is_passed {
                passed_names.push(name.clone());
            }
            if is_declared_output {
                declared_outputs.push(name.clone());
            }
            if access.is_some_and(|access| access != "ReadOnly") {
                writable_names.push(name.clone());
            }
            if args.insert(name.clone(), arg).is_some() {
                return Err(argument.create_error("Name", format!("two arguments are named `{name}`")));
            }
            self.record_unused_keys(argument, &["TypeSize"]);
        }
        for mut reference in kernel.take_sections("ReferenceArguments")? {
            let target: String = reference.take_required("TargetName")?;
            let arg = args
                .get_mut(&target)
                .ok_or_else(|| reference.create_error("TargetName", format!("no argument is named `{target}`")))?;
            let method = reference.take_optional::<String>("ValidationMethod")?.unwrap_or_default();
            if let Some(threshold) = reference.take_optional::<f64>("ValidationThreshold")? {
                arg["tolerance"] =
                    json!({ if method.contains("Relative") { "relative" } else { "absolute" }: threshold });
            }
            let message = format!(
                "`{target}` is compared between descriptors, element by element, not with these values; \
                 add a [[reference]]"
            );
            self.warnings.push(format!("{}: {message}", reference.path.trim_end_matches('.')));
            declared_outputs.push(target);
        }
        let outputs = if declared_outputs.is_empty() { writable_names } else { declared_outputs };
        if outputs.is_empty() {
            self.keys.insert("check".into(), false.into());
            self.warnings.push(
                kernel.create_error("Arguments", "no argument is an output, so results are not checked").to_string(),
            );
        }
        for name in &outputs {
            args[name]["output"] = true.into();
        }
        self.keys.insert("args".into(), args.into());
        Ok(passed_names)
    }
}
