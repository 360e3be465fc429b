// The text that `icsctl describe` prints.
import { findReachableDefinitions, printProgram, printPrograms, printType } from "../../../../idl/print.ts";
import type { Program } from "../../../../idl/schema.ts";
import { escapeControlCharacters, getErrorMessage } from "../../../util/text.ts";
import { loadProcedure } from "../schema/procedure-json.ts";
import {
  createUnknownNameError,
  findProcedure,
  findProceduresByName,
  type ResolvedProcedure,
  type ServiceCatalog,
} from "../schema/service-catalog.ts";

/** Removes duplicates, since each service description of a node includes the types that the services share. */
function joinUniqueParagraphs(texts: readonly string[]): string {
  return [...new Set(texts)].join("\n\n");
}

export function formatCatalog({ schemas, undescribed = [] }: ServiceCatalog): string {
  return joinUniqueParagraphs([
    ...schemas.flatMap(({ programs }) => programs.map(printProgram)),
    ...undescribed.map(
      ({ name, programNumber, versionNumber }) =>
        `// ${escapeControlCharacters(name)}: program ${programNumber}, version ${versionNumber}, has no description`,
    ),
    ...schemas.flatMap(({ types }) => types.map(printType)),
  ]);
}

async function formatProcedure(resolved: ResolvedProcedure): Promise<string> {
  const { qualifiedName, program, version, procedure } = resolved;
  const text = printPrograms([{ ...program, versions: [{ ...version, procedures: [procedure] }] }]);
  if (procedure.parameters.length === 0) return text;
  const { formatTemplate: template } = await loadProcedure(resolved);
  try {
    return [text, "", `// Arguments of ${qualifiedName}:`, ...template()].join("\n");
  } catch (error) {
    return `${text}\n\n// ${escapeControlCharacters(getErrorMessage(error))}`;
  }
}

/** Formats every program, version, procedure and type called `name`, with the types that each references. */
export async function formatDefinitions(catalog: ServiceCatalog, name: string): Promise<string> {
  const programs = catalog.schemas.flatMap((schema) => schema.programs);
  const versions = programs.flatMap((program) => program.versions);
  const types = catalog.schemas.flatMap((schema) => schema.types);
  const filterProgram = (program: Program): Program[] => {
    const matchingVersions = program.versions.filter((version) => version.name === name);
    return program.name === name
      ? [program]
      : matchingVersions.length > 0
        ? [{ ...program, versions: matchingVersions }]
        : [];
  };
  const texts = [
    ...programs.flatMap(filterProgram).map((program) => printPrograms([program])),
    ...(await Promise.all(findProceduresByName(catalog, name).map(formatProcedure))),
    ...types
      .filter((definition) => definition.name === name)
      .map((definition) =>
        findReachableDefinitions([{ kind: "named", definition }])
          .map(printType)
          .join("\n"),
      ),
  ];
  if (texts.length > 0) return joinUniqueParagraphs(texts);
  const otherNames = [...programs, ...versions, ...types].map((each) => each.name);
  throw createUnknownNameError(catalog, "program, version, procedure or type", name, otherNames);
}

export async function formatArgumentTemplate(catalog: ServiceCatalog, name: string): Promise<string> {
  return (await loadProcedure(findProcedure(catalog, name))).formatTemplate().join("\n");
}
