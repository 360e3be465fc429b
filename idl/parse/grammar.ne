# One top-level item of a .x or .svc file. `npm run generate` compiles this to grammar.gen.ts.
#
# Lists are left-recursive and stay nested until the enclosing rule is complete: an Earley parser
# completes every prefix of a list, so flattening at each step would take quadratic time.

@preprocessor typescript
@{%
import { lexer } from "./lexer.ts";
import { joinDocs, flattenTree, createBuiltInReference } from "./syntax.ts";
import type { Token } from "./token.ts";

const discardMatch = (): null => null;
const dropSeparator = ([list, , last]: unknown[]): unknown => [list, last];
%}
@lexer lexer

item ->
    "const" %name "=" value ";"
      {% ([start, name, , value]) => ({ kind: "const", name, value: flattenTree(value), doc: joinDocs(start, name) }) %}
  | "typedef" declaration ";"
      {% ([start, declaration]) => ({ ...declaration, kind: "typedef", doc: joinDocs(start, declaration) }) %}
  # In C, a declarator here would define a variable.
  | tagged declarator:? ";"
      {% ([{ start, tag, body }]) => ({
        kind: "typedef", name: tag, shape: "plain", specifier: { kind: "inline", start, body }, doc: joinDocs(start, tag),
      }) %}
  | "enum" "bool" enumBody ";"             {% ([, name, body]) => ({ kind: "bool", name, body }) %}
  | "typedef" "enum" enumBody "bool" ";"   {% ([, , body, name]) => ({ kind: "bool", name, body }) %}
  | "struct" "*" %name structBody ";"
      {% ([start, , name, body]) => ({
        kind: "typedef", name, shape: "optional", specifier: { kind: "inline", start, body }, doc: joinDocs(start, name),
      }) %}
  | "program" %name "{" versions "}" "=" value ";"
      {% ([start, name, , versions, , , number]) => ({
        kind: "program", name, versions: flattenTree(versions), number: flattenTree(number), doc: joinDocs(start, name),
      }) %}
  | "namespace" %name "{"   {% ([, name]) => ({ kind: "namespace", name }) %}
  | "}"                     {% () => ({ kind: "close" }) %}
  | (tag %name):? ";"       {% () => ({ kind: "empty" }) %}
  | "service" typeName "{" settings "}"
      {% ([, name, , settings]) => ({ kind: "service", name, settings: flattenTree(settings) }) %}
  | ("open" | "bytes") names ";"
      {% ([[word], names]) => ({ kind: word.text, names: flattenTree(names) }) %}
  | "extern" %name "from" %string ";"
      {% ([start, name, , module]) => ({ kind: "extern", name, module, doc: joinDocs(start) }) %}

# Types

declaration -> specifier declarator
  {% ([specifier, declarator]) => ({ specifier, ...declarator, doc: joinDocs(specifier.start, declarator.name) }) %}

declarator ->
    memberName dimension   {% ([name, dimension]) => ({ name, ...dimension }) %}
  | "*" memberName         {% ([, name]) => ({ name, shape: "optional" }) %}

dimension ->
    null            {% () => ({ shape: "plain" }) %}
  | "[" value "]"   {% ([, size]) => ({ shape: "fixed", size: flattenTree(size) }) %}
  | "<" value ">"   {% ([, size]) => ({ shape: "variable", size: flattenTree(size) }) %}
  | "<" ">"         {% () => ({ shape: "variable" }) %}

# RFC 4506 does not reserve the C keywords that rpcgen accepts as type names.
memberName -> (%name | "char" | "short" | "long" | "signed") {% ([[name]]) => name %}

specifier ->
    builtIn                 {% (words) => createBuiltInReference(flattenTree(words) as Token[]) %}
  | ("string" | "opaque")   {% ([[start]]) => ({ kind: start.text, start }) %}
  | typeName                {% ([name]) => ({ kind: "reference", start: name, name }) %}
  # Any type may follow a tag, since -D may have replaced the tagged name.
  | tag specifier           {% ([[start], specifier]) => ({ ...specifier, start }) %}
  | ("enum" enumBody | "struct" structBody | "union" unionBody)
      {% ([[start, body]]) => ({ kind: "inline", start, body }) %}
  | tagged                  {% id %}

tagged -> ("enum" %name enumBody | "struct" %name structBody | "union" %name unionBody)
  {% ([[start, tag, body]]) => ({ kind: "inline", start, tag, body }) %}

tag -> "enum" | "struct" | "union"
typeName -> %name {% id %} | %qualified {% id %}

builtIn -> "bool" | "float" | "double" | sign | width | sign width
sign -> "signed" | "unsigned"
width -> "char" | "int" | size | size "int"
size -> "short" | "long" | "long" "long" | "hyper"

enumBody -> "{" enumerators ",":? "}" {% ([, members]) => ({ kind: "enum", members: flattenTree(members) }) %}
enumerators -> enumerator | enumerators "," enumerator {% dropSeparator %}
enumerator ->
    %name             {% ([name]) => ({ name, doc: name.doc }) %}
  | %name "=" value   {% ([name, , value]) => ({ name, value: flattenTree(value), doc: name.doc }) %}

structBody -> "{" members "}" {% ([, fields]) => ({ kind: "struct", fields: flattenTree(fields) }) %}
members -> null | members member
member -> declaration ";" {% id %} | "void" ";" {% discardMatch %}

unionBody -> "switch" "(" declaration ")" "{" arms "}"
  {% ([, , discriminant, , , arms]) => ({ kind: "union", discriminant, arms: flattenTree(arms) }) %}
arms -> arm | arms arm
arm -> labels member {% ([labels, field]) => ({ labels: flattenTree(labels), field: field ?? undefined }) %}
labels -> label | labels label
label ->
    "case" value ":"   {% ([start, value]) => ({ start, value: flattenTree(value) }) %}
  | "default" ":"      {% ([start]) => ({ start }) %}

# Programs

versions -> null | versions version
version -> "version" %name "{" procedures "}" "=" value ";"
  {% ([start, name, , procedures, , , number]) => ({
    name, procedures: flattenTree(procedures), number: flattenTree(number), doc: joinDocs(start, name),
  }) %}

procedures -> null | procedures procedure
procedure -> result %name "(" parameterList ")" "=" value ";"
  {% ([{ start, result }, name, , parameters, , , number]) => ({
    name, result, parameters: flattenTree(parameters), number: flattenTree(number), doc: joinDocs(start, name),
  }) %}
result ->
    "void"                {% ([start]) => ({ start }) %}
  | specifier dimension   {% ([specifier, dimension]) => ({ start: specifier.start, result: { specifier, ...dimension } }) %}
  | specifier "*"         {% ([specifier]) => ({ start: specifier.start, result: { specifier, shape: "optional" } }) %}

parameterList -> "void":? {% discardMatch %} | parameters
parameters -> parameter | parameters "," parameter {% dropSeparator %}
parameter ->
    specifier %name:? dimension   {% ([specifier, name, dimension]) => ({ specifier, name: name ?? undefined, ...dimension }) %}
  | specifier "*" %name:?         {% ([specifier, , name]) => ({ specifier, name: name ?? undefined, shape: "optional" }) %}

# The service file

settings -> null | settings setting
setting ->
    "channel" value ";"   {% ([, value]) => ({ kind: "channel", value: flattenTree(value) }) %}
  | ("oneway" | "idempotent" | "nosignal") names ";"
      {% ([[word], names]) => ({ kind: word.text, names: flattenTree(names) }) %}
names -> typeName | names "," typeName {% dropSeparator %}

# These rules only delimit a value. ../expression.ts applies operator precedence, for `#if` as well.

value -> operand | value infix operand
operand -> atom | prefixes atom
prefixes -> prefix | prefixes prefix
atom -> %number | %string | %name | %qualified | "(" value ")"
prefix -> "-" | "+" | "~"
infix -> "+" | "-" | "*" | "/" | "%" | "<<" | ">>" | "&" | "|" | "^"
