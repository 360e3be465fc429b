import { formatRatio } from "./table.ts";

export interface Group {
  readonly heading: string;
  readonly bars: readonly (readonly [name: string, ratio: number])[];
}

const TITLE = "Speed of ics-rpc over that of rpcgen + libtirpc";
const WIDTH = 720;
const MARGIN = 16;
const LINE_HEIGHT = 22;
const PLOT = { left: 240, right: WIDTH - 64, top: 64 };
const COLOR = {
  background: "#ffffff",
  foreground: "#1f2328",
  grid: "#d8dee4",
  faster: "#0969da",
  slower: "#bc4c00",
};

function renderText(x: number, y: number, content: string, attributes = ""): string {
  const escaped = content.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  return `<text x="${x}" y="${y}"${attributes}>${escaped}</text>`;
}

/**
 * Renders an SVG bar chart on a log scale with its origin at 1x. The background is opaque, because an embedded
 * image cannot adapt to the page's color scheme.
 */
export function renderChart(groups: readonly Group[], caption: string): string {
  const exponents = groups.flatMap(({ bars }) => bars.map(([, ratio]) => Math.log2(ratio)));
  const [low, high] = [Math.floor(Math.min(-1, ...exponents)), Math.ceil(Math.max(1, ...exponents))];
  const getX = (ratio: number): number =>
    Math.round(PLOT.left + ((Math.log2(ratio) - low) / (high - low)) * (PLOT.right - PLOT.left));

  const rows: string[] = [];
  let y = PLOT.top;
  for (const { heading, bars } of groups) {
    y += LINE_HEIGHT;
    rows.push(renderText(MARGIN, y, heading, ' font-weight="bold"'));
    for (const [name, ratio] of bars) {
      y += LINE_HEIGHT;
      const [left, right] = [getX(Math.min(ratio, 1)), getX(Math.max(ratio, 1))];
      const fill = ratio < 1 ? COLOR.slower : COLOR.faster;
      rows.push(
        renderText(MARGIN, y, name),
        `<rect x="${left}" y="${y - 12}" width="${right - left}" height="15" fill="${fill}" />`,
        renderText(right + 6, y, formatRatio(ratio)),
      );
    }
    y += LINE_HEIGHT / 2;
  }

  const renderGridLine = (ratio: number, color: string): string =>
    `<path d="M${getX(ratio)} ${PLOT.top}V${y}" stroke="${color}" />`;
  const ticks = Array.from({ length: high - low + 1 }, (_, index) => 2 ** (low + index));
  const height = y + LINE_HEIGHT + MARGIN;
  const parts = [
    `<title>${TITLE}</title>`,
    `<rect width="${WIDTH}" height="${height}" rx="6" fill="${COLOR.background}" />`,
    renderText(MARGIN, 28, TITLE, ' font-size="16" font-weight="bold"'),
    renderText(MARGIN, 48, `Right of 1x is faster. Log scale. ${caption}`, ' font-size="12"'),
    ...ticks.map((tick) => renderGridLine(tick, COLOR.grid)),
    ...ticks.map((tick) => renderText(getX(tick), y + 18, `${tick}x`, ' text-anchor="middle"')),
    ...rows,
    renderGridLine(1, COLOR.foreground),
  ];
  const size = `width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}"`;
  const style = `font-family="sans-serif" font-size="13" fill="${COLOR.foreground}"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} ${style}>\n  ${parts.join("\n  ")}\n</svg>\n`;
}
