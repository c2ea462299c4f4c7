"""A FastAPI server for sentence embeddings, which knows nothing of mip. Prints its port when it is ready."""

import socket
import threading

import torch
import uvicorn
from fastapi import FastAPI, HTTPException
from fastapi.concurrency import run_in_threadpool
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"
tokenizer = AutoTokenizer.from_pretrained(NAME, local_files_only=True)
model = AutoModel.from_pretrained(NAME, local_files_only=True).eval()
tokenizer_lock = threading.Lock()
app = FastAPI()


def encode(text):
    if not text:
        raise HTTPException(422, "no text")
    with tokenizer_lock:
        tokens = tokenizer(text, return_tensors="pt")
    with torch.inference_mode():
        return model(**tokens).last_hidden_state.mean(dim=1)[0].tolist()


@app.get("/embed")
def embed(text: str):
    return encode(text)


@app.get("/length")
async def length(text: str):
    return len(await run_in_threadpool(encode, text))


listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
