// What the page takes from ComfyUI, which serves these itself. They are not checked.
declare module "*/scripts/api.js" {
  export const api: any;
}
declare module "*/scripts/app.js" {
  export const app: any;
}
declare const LiteGraph: any;
declare const LGraphNode: any;
