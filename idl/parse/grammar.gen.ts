// biome-ignore-all lint: nearley writes this file from grammar.ne
// Generated automatically by nearley, version 2.20.1
// http://github.com/Hardmath123/nearley
// Bypasses TS6133. Allow declared but unused functions.
// @ts-ignore
function id(d: any[]): any { return d[0]; }
declare var name: any;
declare var string: any;
declare var qualified: any;
declare var number: any;

import { lexer } from "./lexer.ts";
import { joinDocs, flattenTree, createBuiltInReference } from "./syntax.ts";
import type { Token } from "./token.ts";

const discardMatch = (): null => null;
const dropSeparator = ([list, , last]: unknown[]): unknown => [list, last];

interface NearleyToken {
  value: any;
  [key: string]: any;
};

interface NearleyLexer {
  reset: (chunk: string, info: any) => void;
  next: () => NearleyToken | undefined;
  save: () => any;
  formatError: (token: never) => string;
  has: (tokenType: string) => boolean;
};

interface NearleyRule {
  name: string;
  symbols: NearleySymbol[];
  postprocess?: (d: any[], loc?: number, reject?: {}) => any;
};

type NearleySymbol = string | { literal: any } | { test: (token: any) => boolean };

interface Grammar {
  Lexer: NearleyLexer | undefined;
  ParserRules: NearleyRule[];
  ParserStart: string;
};

const grammar: Grammar = {
  Lexer: lexer,
  ParserRules: [
    {"name": "item", "symbols": [{"literal":"const"}, (lexer.has("name") ? {type: "name"} : name), {"literal":"="}, "value", {"literal":";"}], "postprocess": ([start, name, , value]) => ({ kind: "const", name, value: flattenTree(value), doc: joinDocs(start, name) })},
    {"name": "item", "symbols": [{"literal":"typedef"}, "declaration", {"literal":";"}], "postprocess": ([start, declaration]) => ({ ...declaration, kind: "typedef", doc: joinDocs(start, declaration) })},
    {"name": "item$ebnf$1", "symbols": ["declarator"], "postprocess": id},
    {"name": "item$ebnf$1", "symbols": [], "postprocess": () => null},
    {"name": "item", "symbols": ["tagged", "item$ebnf$1", {"literal":";"}], "postprocess":  ([{ start, tag, body }]) => ({
          kind: "typedef", name: tag, shape: "plain", specifier: { kind: "inline", start, body }, doc: joinDocs(start, tag),
        }) },
    {"name": "item", "symbols": [{"literal":"enum"}, {"literal":"bool"}, "enumBody", {"literal":";"}], "postprocess": ([, name, body]) => ({ kind: "bool", name, body })},
    {"name": "item", "symbols": [{"literal":"typedef"}, {"literal":"enum"}, "enumBody", {"literal":"bool"}, {"literal":";"}], "postprocess": ([, , body, name]) => ({ kind: "bool", name, body })},
    {"name": "item", "symbols": [{"literal":"struct"}, {"literal":"*"}, (lexer.has("name") ? {type: "name"} : name), "structBody", {"literal":";"}], "postprocess":  ([start, , name, body]) => ({
          kind: "typedef", name, shape: "optional", specifier: { kind: "inline", start, body }, doc: joinDocs(start, name),
        }) },
    {"name": "item", "symbols": [{"literal":"program"}, (lexer.has("name") ? {type: "name"} : name), {"literal":"{"}, "versions", {"literal":"}"}, {"literal":"="}, "value", {"literal":";"}], "postprocess":  ([start, name, , versions, , , number]) => ({
          kind: "program", name, versions: flattenTree(versions), number: flattenTree(number), doc: joinDocs(start, name),
        }) },
    {"name": "item", "symbols": [{"literal":"namespace"}, (lexer.has("name") ? {type: "name"} : name), {"literal":"{"}], "postprocess": ([, name]) => ({ kind: "namespace", name })},
    {"name": "item", "symbols": [{"literal":"}"}], "postprocess": () => ({ kind: "close" })},
    {"name": "item$ebnf$2$subexpression$1", "symbols": ["tag", (lexer.has("name") ? {type: "name"} : name)]},
    {"name": "item$ebnf$2", "symbols": ["item$ebnf$2$subexpression$1"], "postprocess": id},
    {"name": "item$ebnf$2", "symbols": [], "postprocess": () => null},
    {"name": "item", "symbols": ["item$ebnf$2", {"literal":";"}], "postprocess": () => ({ kind: "empty" })},
    {"name": "item", "symbols": [{"literal":"service"}, "typeName", {"literal":"{"}, "settings", {"literal":"}"}], "postprocess": ([, name, , settings]) => ({ kind: "service", name, settings: flattenTree(settings) })},
    {"name": "item$subexpression$1", "symbols": [{"literal":"open"}]},
    {"name": "item$subexpression$1", "symbols": [{"literal":"bytes"}]},
    {"name": "item", "symbols": ["item$subexpression$1", "names", {"literal":";"}], "postprocess": ([[word], names]) => ({ kind: word.text, names: flattenTree(names) })},
    {"name": "item", "symbols": [{"literal":"extern"}, (lexer.has("name") ? {type: "name"} : name), {"literal":"from"}, (lexer.has("string") ? {type: "string"} : string), {"literal":";"}], "postprocess": ([start, name, , module]) => ({ kind: "extern", name, module, doc: joinDocs(start) })},
    {"name": "declaration", "symbols": ["specifier", "declarator"], "postprocess": ([specifier, declarator]) => ({ specifier, ...declarator, doc: joinDocs(specifier.start, declarator.name) })},
    {"name": "declarator", "symbols": ["memberName", "dimension"], "postprocess": ([name, dimension]) => ({ name, ...dimension })},
    {"name": "declarator", "symbols": [{"literal":"*"}, "memberName"], "postprocess": ([, name]) => ({ name, shape: "optional" })},
    {"name": "dimension", "symbols": [], "postprocess": () => ({ shape: "plain" })},
    {"name": "dimension", "symbols": [{"literal":"["}, "value", {"literal":"]"}], "postprocess": ([, size]) => ({ shape: "fixed", size: flattenTree(size) })},
    {"name": "dimension", "symbols": [{"literal":"<"}, "value", {"literal":">"}], "postprocess": ([, size]) => ({ shape: "variable", size: flattenTree(size) })},
    {"name": "dimension", "symbols": [{"literal":"<"}, {"literal":">"}], "postprocess": () => ({ shape: "variable" })},
    {"name": "memberName$subexpression$1", "symbols": [(lexer.has("name") ? {type: "name"} : name)]},
    {"name": "memberName$subexpression$1", "symbols": [{"literal":"char"}]},
    {"name": "memberName$subexpression$1", "symbols": [{"literal":"short"}]},
    {"name": "memberName$subexpression$1", "symbols": [{"literal":"long"}]},
    {"name": "memberName$subexpression$1", "symbols": [{"literal":"signed"}]},
    {"name": "memberName", "symbols": ["memberName$subexpression$1"], "postprocess": ([[name]]) => name},
    {"name": "specifier", "symbols": ["builtIn"], "postprocess": (words) => createBuiltInReference(flattenTree(words) as Token[])},
    {"name": "specifier$subexpression$1", "symbols": [{"literal":"string"}]},
    {"name": "specifier$subexpression$1", "symbols": [{"literal":"opaque"}]},
    {"name": "specifier", "symbols": ["specifier$subexpression$1"], "postprocess": ([[start]]) => ({ kind: start.text, start })},
    {"name": "specifier", "symbols": ["typeName"], "postprocess": ([name]) => ({ kind: "reference", start: name, name })},
    {"name": "specifier", "symbols": ["tag", "specifier"], "postprocess": ([[start], specifier]) => ({ ...specifier, start })},
    {"name": "specifier$subexpression$2", "symbols": [{"literal":"enum"}, "enumBody"]},
    {"name": "specifier$subexpression$2", "symbols": [{"literal":"struct"}, "structBody"]},
    {"name": "specifier$subexpression$2", "symbols": [{"literal":"union"}, "unionBody"]},
    {"name": "specifier", "symbols": ["specifier$subexpression$2"], "postprocess": ([[start, body]]) => ({ kind: "inline", start, body })},
    {"name": "specifier", "symbols": ["tagged"], "postprocess": id},
    {"name": "tagged$subexpression$1", "symbols": [{"literal":"enum"}, (lexer.has("name") ? {type: "name"} : name), "enumBody"]},
    {"name": "tagged$subexpression$1", "symbols": [{"literal":"struct"}, (lexer.has("name") ? {type: "name"} : name), "structBody"]},
    {"name": "tagged$subexpression$1", "symbols": [{"literal":"union"}, (lexer.has("name") ? {type: "name"} : name), "unionBody"]},
    {"name": "tagged", "symbols": ["tagged$subexpression$1"], "postprocess": ([[start, tag, body]]) => ({ kind: "inline", start, tag, body })},
    {"name": "tag", "symbols": [{"literal":"enum"}]},
    {"name": "tag", "symbols": [{"literal":"struct"}]},
    {"name": "tag", "symbols": [{"literal":"union"}]},
    {"name": "typeName", "symbols": [(lexer.has("name") ? {type: "name"} : name)], "postprocess": id},
    {"name": "typeName", "symbols": [(lexer.has("qualified") ? {type: "qualified"} : qualified)], "postprocess": id},
    {"name": "builtIn", "symbols": [{"literal":"bool"}]},
    {"name": "builtIn", "symbols": [{"literal":"float"}]},
    {"name": "builtIn", "symbols": [{"literal":"double"}]},
    {"name": "builtIn", "symbols": ["sign"]},
    {"name": "builtIn", "symbols": ["width"]},
    {"name": "builtIn", "symbols": ["sign", "width"]},
    {"name": "sign", "symbols": [{"literal":"signed"}]},
    {"name": "sign", "symbols": [{"literal":"unsigned"}]},
    {"name": "width", "symbols": [{"literal":"char"}]},
    {"name": "width", "symbols": [{"literal":"int"}]},
    {"name": "width", "symbols": ["size"]},
    {"name": "width", "symbols": ["size", {"literal":"int"}]},
    {"name": "size", "symbols": [{"literal":"short"}]},
    {"name": "size", "symbols": [{"literal":"long"}]},
    {"name": "size", "symbols": [{"literal":"long"}, {"literal":"long"}]},
    {"name": "size", "symbols": [{"literal":"hyper"}]},
    {"name": "enumBody$ebnf$1", "symbols": [{"literal":","}], "postprocess": id},
    {"name": "enumBody$ebnf$1", "symbols": [], "postprocess": () => null},
    {"name": "enumBody", "symbols": [{"literal":"{"}, "enumerators", "enumBody$ebnf$1", {"literal":"}"}], "postprocess": ([, members]) => ({ kind: "enum", members: flattenTree(members) })},
    {"name": "enumerators", "symbols": ["enumerator"]},
    {"name": "enumerators", "symbols": ["enumerators", {"literal":","}, "enumerator"], "postprocess": dropSeparator},
    {"name": "enumerator", "symbols": [(lexer.has("name") ? {type: "name"} : name)], "postprocess": ([name]) => ({ name, doc: name.doc })},
    {"name": "enumerator", "symbols": [(lexer.has("name") ? {type: "name"} : name), {"literal":"="}, "value"], "postprocess": ([name, , value]) => ({ name, value: flattenTree(value), doc: name.doc })},
    {"name": "structBody", "symbols": [{"literal":"{"}, "members", {"literal":"}"}], "postprocess": ([, fields]) => ({ kind: "struct", fields: flattenTree(fields) })},
    {"name": "members", "symbols": []},
    {"name": "members", "symbols": ["members", "member"]},
    {"name": "member", "symbols": ["declaration", {"literal":";"}], "postprocess": id},
    {"name": "member", "symbols": [{"literal":"void"}, {"literal":";"}], "postprocess": discardMatch},
    {"name": "unionBody", "symbols": [{"literal":"switch"}, {"literal":"("}, "declaration", {"literal":")"}, {"literal":"{"}, "arms", {"literal":"}"}], "postprocess": ([, , discriminant, , , arms]) => ({ kind: "union", discriminant, arms: flattenTree(arms) })},
    {"name": "arms", "symbols": ["arm"]},
    {"name": "arms", "symbols": ["arms", "arm"]},
    {"name": "arm", "symbols": ["labels", "member"], "postprocess": ([labels, field]) => ({ labels: flattenTree(labels), field: field ?? undefined })},
    {"name": "labels", "symbols": ["label"]},
    {"name": "labels", "symbols": ["labels", "label"]},
    {"name": "label", "symbols": [{"literal":"case"}, "value", {"literal":":"}], "postprocess": ([start, value]) => ({ start, value: flattenTree(value) })},
    {"name": "label", "symbols": [{"literal":"default"}, {"literal":":"}], "postprocess": ([start]) => ({ start })},
    {"name": "versions", "symbols": []},
    {"name": "versions", "symbols": ["versions", "version"]},
    {"name": "version", "symbols": [{"literal":"version"}, (lexer.has("name") ? {type: "name"} : name), {"literal":"{"}, "procedures", {"literal":"}"}, {"literal":"="}, "value", {"literal":";"}], "postprocess":  ([start, name, , procedures, , , number]) => ({
          name, procedures: flattenTree(procedures), number: flattenTree(number), doc: joinDocs(start, name),
        }) },
    {"name": "procedures", "symbols": []},
    {"name": "procedures", "symbols": ["procedures", "procedure"]},
    {"name": "procedure", "symbols": ["result", (lexer.has("name") ? {type: "name"} : name), {"literal":"("}, "parameterList", {"literal":")"}, {"literal":"="}, "value", {"literal":";"}], "postprocess":  ([{ start, result }, name, , parameters, , , number]) => ({
          name, result, parameters: flattenTree(parameters), number: flattenTree(number), doc: joinDocs(start, name),
        }) },
    {"name": "result", "symbols": [{"literal":"void"}], "postprocess": ([start]) => ({ start })},
    {"name": "result", "symbols": ["specifier", "dimension"], "postprocess": ([specifier, dimension]) => ({ start: specifier.start, result: { specifier, ...dimension } })},
    {"name": "result", "symbols": ["specifier", {"literal":"*"}], "postprocess": ([specifier]) => ({ start: specifier.start, result: { specifier, shape: "optional" } })},
    {"name": "parameterList$ebnf$1", "symbols": [{"literal":"void"}], "postprocess": id},
    {"name": "parameterList$ebnf$1", "symbols": [], "postprocess": () => null},
    {"name": "parameterList", "symbols": ["parameterList$ebnf$1"], "postprocess": discardMatch},
    {"name": "parameterList", "symbols": ["parameters"]},
    {"name": "parameters", "symbols": ["parameter"]},
    {"name": "parameters", "symbols": ["parameters", {"literal":","}, "parameter"], "postprocess": dropSeparator},
    {"name": "parameter$ebnf$1", "symbols": [(lexer.has("name") ? {type: "name"} : name)], "postprocess": id},
    {"name": "parameter$ebnf$1", "symbols": [], "postprocess": () => null},
    {"name": "parameter", "symbols": ["specifier", "parameter$ebnf$1", "dimension"], "postprocess": ([specifier, name, dimension]) => ({ specifier, name: name ?? undefined, ...dimension })},
    {"name": "parameter$ebnf$2", "symbols": [(lexer.has("name") ? {type: "name"} : name)], "postprocess": id},
    {"name": "parameter$ebnf$2", "symbols": [], "postprocess": () => null},
    {"name": "parameter", "symbols": ["specifier", {"literal":"*"}, "parameter$ebnf$2"], "postprocess": ([specifier, , name]) => ({ specifier, name: name ?? undefined, shape: "optional" })},
    {"name": "settings", "symbols": []},
    {"name": "settings", "symbols": ["settings", "setting"]},
    {"name": "setting", "symbols": [{"literal":"channel"}, "value", {"literal":";"}], "postprocess": ([, value]) => ({ kind: "channel", value: flattenTree(value) })},
    {"name": "setting$subexpression$1", "symbols": [{"literal":"oneway"}]},
    {"name": "setting$subexpression$1", "symbols": [{"literal":"idempotent"}]},
    {"name": "setting$subexpression$1", "symbols": [{"literal":"nosignal"}]},
    {"name": "setting", "symbols": ["setting$subexpression$1", "names", {"literal":";"}], "postprocess": ([[word], names]) => ({ kind: word.text, names: flattenTree(names) })},
    {"name": "names", "symbols": ["typeName"]},
    {"name": "names", "symbols": ["names", {"literal":","}, "typeName"], "postprocess": dropSeparator},
    {"name": "value", "symbols": ["operand"]},
    {"name": "value", "symbols": ["value", "infix", "operand"]},
    {"name": "operand", "symbols": ["atom"]},
    {"name": "operand", "symbols": ["prefixes", "atom"]},
    {"name": "prefixes", "symbols": ["prefix"]},
    {"name": "prefixes", "symbols": ["prefixes", "prefix"]},
    {"name": "atom", "symbols": [(lexer.has("number") ? {type: "number"} : number)]},
    {"name": "atom", "symbols": [(lexer.has("string") ? {type: "string"} : string)]},
    {"name": "atom", "symbols": [(lexer.has("name") ? {type: "name"} : name)]},
    {"name": "atom", "symbols": [(lexer.has("qualified") ? {type: "qualified"} : qualified)]},
    {"name": "atom", "symbols": [{"literal":"("}, "value", {"literal":")"}]},
    {"name": "prefix", "symbols": [{"literal":"-"}]},
    {"name": "prefix", "symbols": [{"literal":"+"}]},
    {"name": "prefix", "symbols": [{"literal":"~"}]},
    {"name": "infix", "symbols": [{"literal":"+"}]},
    {"name": "infix", "symbols": [{"literal":"-"}]},
    {"name": "infix", "symbols": [{"literal":"*"}]},
    {"name": "infix", "symbols": [{"literal":"/"}]},
    {"name": "infix", "symbols": [{"literal":"%"}]},
    {"name": "infix", "symbols": [{"literal":"<<"}]},
    {"name": "infix", "symbols": [{"literal":">>"}]},
    {"name": "infix", "symbols": [{"literal":"&"}]},
    {"name": "infix", "symbols": [{"literal":"|"}]},
    {"name": "infix", "symbols": [{"literal":"^"}]}
  ],
  ParserStart: "item",
};

export default grammar;
