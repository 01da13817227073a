const { SwaggerUIBundle } = /** @type {any} */ (window);

// Unless it is told not to, Swagger UI sends the document's address to a validator elsewhere.
SwaggerUIBundle({ url: "openapi.json", dom_id: "#docs", validatorUrl: null });
